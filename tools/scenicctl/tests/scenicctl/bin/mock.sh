# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# What the made-up programs share. Each notes its call in the tree, and fails if the tree has a
# complaint for it.
cd "$SCENICCTL_ROOT" || exit
echo "${0##*/} $*" >>calls
if [ -e "${0##*/}-complaint" ]; then
	cat "${0##*/}-complaint" >&2
	exit 1
fi
