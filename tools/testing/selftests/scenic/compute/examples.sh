#!/bin/bash
# SPDX-License-Identifier: MIT
# The examples, from the wheel, installed where the checkout is out of reach.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

HOME_FOLDER=/tmp/wheel

install_here() {
	rm /usr/lib/python3/dist-packages/scenic
	cp -r tools/examples/python "$HOME_FOLDER"
	python3 -m pip install --quiet --no-index --no-deps --no-compile --root-user-action ignore \
		--target "$HOME_FOLDER" build/wheel/scenic-*.whl
	[[ -e $HOME_FOLDER/scenic/py.typed && -e $HOME_FOLDER/scenic/_native.pyi ]]
	[[ -e $HOME_FOLDER/scenic/torch/__init__.py ]]
}

if [[ ${1:-} == install ]]; then
	install_here
	exit
fi

install_on_both() {
	"$0" install
	peer "$0" install
}

# example NAME EXPECTED B_ARGUMENTS A_ARGUMENTS: B's output must match.
example() {
	local here=(env --chdir "$HOME_FOLDER" python3 "$1.py")

	# shellcheck disable=SC2086 # several words
	"${here[@]}" $4 >/dev/null &
	# shellcheck disable=SC2086
	expect_match "$(peer "${here[@]}" $3)" "$2" "the output"
	wait $!
}

add_case "the wheel installs" install_on_both
add_case "write.py" example write 'got 0 1 2' '' b
add_case "partition.py" example partition '100000 rows in 16 partitions' '' b
add_case "allreduce.py" example allreduce 'rank 1 of 2 has 3' '1 a b' '0 a b'
add_case "group.py" example group 'rank 1 of 2 has 1.5' '1 a b' '0 a b'
run_cases
