#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: groups.sh PROGRAM [ARGUMENT...]
#
# Runs a test of compute/ on mock verbs, in a network namespace of its own, without a guest.
set -euo pipefail

here=$(dirname "$0")
MOCK_VERBS_FOLDER=$(mktemp -d)
trap 'rm -rf "$MOCK_VERBS_FOLDER"' EXIT

make -s -f scripts/build.mk programs build/mock-verbs/libscenic.so.1 >&2
export MOCK_VERBS_FOLDER RIG=mock PYTHONPATH=$PWD/build/python LD_LIBRARY_PATH=$PWD/build/mock-verbs
# shellcheck disable=SC2016 # for the inner shell
unshare --net sh -c 'ip link set lo up && exec "$@"' - "$here/../compute/$1" "${@:2}"
