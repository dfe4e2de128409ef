#!/bin/bash
# SPDX-License-Identifier: MIT
# ssh reaches the host that it is given, from any other, whether hosts are guests or namespaces.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

# shellcheck disable=SC2016 # the other host expands it
WHO='echo $HOSTNAME $LOCAL_V4 $(ip -4 -brief address show eth0)'

# answers HOST NUMBER SSH_WORD...
answers() {
	expect_match "$(peer-ssh "${@:3}" "$WHO")" "^$1 192.0.2.$2 eth0 UP 192.0.2.$2/24$"
}

each_answers() {
	local host number=0

	for host in $RIG_HOSTS; do
		answers "$host" $((++number)) "$host"
		ping -q -c 1 -w "$WAIT_SECONDS" "$host"
	done
}

from_another() {
	expect_eq "$(ssh c "ssh b hostname; ssh a hostname; ssh a pwd" | xargs -d '\n')" "b a $PWD"
	expect_match "$(ssh c "ssh a ip -4 -brief address show eth0")" 192.0.2.1/24
}

add_case "each host answers as itself" each_answers
add_case "by its address" answers c 3 192.0.2.3
add_case "with the options of ssh" answers c 3 -x -o BatchMode=yes -p 22 root@c -n --
add_case "from another host" from_another
add_case "an unknown host is refused" expect_refusal "no host 'z', only a b c" ssh z true
run_cases
