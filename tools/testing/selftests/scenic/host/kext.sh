#!/bin/bash
# SPDX-License-Identifier: MIT
# What the compiler can show about the abstractions in rust/.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

add_case "the rustdoc has no warnings" make -s -f scripts/build.mk kext-doc
add_case "the examples compile" make -s -f scripts/build.mk kext-examples
add_case "misuses do not compile" make -s -f scripts/build.mk kext-compile-fail
run_cases
