#!/bin/bash
# SPDX-License-Identifier: MIT
# scripts/vm as another project uses it: from its own folder, with its own packages.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

CHECKOUT=$PWD
RIG_FAILED=125

vm() {
	"$CHECKOUT/scripts/vm" "$@"
}

# enter NAME: makes a project's folder the current one. Its name is hard on quoting.
enter() {
	mkdir -p "$SCRATCH/$1, it's \$HOME é"
	cd "$SCRATCH/$1, it's \$HOME é"
}

# The job is that of Documentation/ci.rst. The host compiles, since a guest would take long.
runs_a_job_on_three_guests() {
	local root

	root=$(sha256sum /cache/root/var/lib/dpkg/status)
	enter project
	mkdir "$SCRATCH/results"
	mpicc -O1 -Wall -Werror -o windows "$CHECKOUT/tools/examples/windows.c"
	cp "$CHECKOUT/tools/examples/ci/run-tests.sh" .
	vm --guests 3 --package qperf --share ../results --logs logs --pcap wire.pcap "set -e
		./run-tests.sh >output 2>errors
		for host in \$RIG_HOSTS; do
			ssh \$host 'cat /proc/sys/kernel/random/boot_id; pwd; type -p qperf' >../results/\$host
		done
		$CHECKOUT/tools/testing/selftests/scenic/rig/hosts.sh" || fail "$(tail output errors)"

	expect_eq "$(<errors)" "" "what the job printed on standard error"
	expect_match "$(<output)" "^3 ranks put, got and counted through windows.loss=[1-9].*latency"
	expect_eq "$(head -qn 1 ../results/{a,b,c} | sort -u | wc -l)" 3 kernels
	expect_eq "$(tail -n 2 ../results/c)" "$PWD"$'\n'/usr/bin/qperf "C's folder and package"
	expect_ge "$(tshark -r wire.pcap -Y 'ip.dst == 192.0.2.3 && infiniband.reth' | wc -l)" 1 \
		"captured WRITEs and READs for C"
	compgen -G 'logs/run-*/kernel-c.log'
	expect_eq "$(sha256sum /cache/root/var/lib/dpkg/status)" "$root" "the root's packages"
}

# Each waits for a file from the other, so neither can end unless both run at once.
two_at_once() {
	local meeting=$SCRATCH/meeting name

	mkdir "$meeting"
	meet() (
		enter "$1"
		vm --guests 1 --share "$meeting" "${@:3}" "touch $meeting/$1
			until [ -e $meeting/$2 ]; do sleep 0.2; done
			echo $1 \$(type -p qperf); exit 3" 2>"$SCRATCH/$1.stderr" && exit 1
		expect_eq $? 3 "the status of $1"
	)
	meet one two --package qperf >"$SCRATCH/one.stdout" &
	meet two one >"$SCRATCH/two.stdout"
	wait $!
	expect_eq "$(cat "$SCRATCH"/{one,two}.stdout)" $'one /usr/bin/qperf\ntwo'
	! grep Installing "$SCRATCH/one.stderr" || fail "the package was not cached"
	for name in one two; do
		[[ $(<"$SCRATCH/$name.stderr") =~ see\ .*(/vm/projects/.*)/run- ]]
		defer rm -r "$CHECKOUT/build${BASH_REMATCH[1]}"
		expect_match "$(<"$CHECKOUT/build${BASH_REMATCH[1]}/last/stdout.log")" "^$name"
	done
}

runs_out_of_memory() {
	local status=0

	vm --guests 1 --memory 384 'tail /dev/zero' 2>"$SCRATCH/stderr" || status=$?
	expect_match "$(<"$SCRATCH/stderr")" "A ran out of memory.* killed tail.* 384 MiB with --memory"
	! grep -E 'warning|Call Trace' "$SCRATCH/stderr" || fail "it reads as the kernel's fault"
	expect_eq "$status" "$RIG_FAILED" "exit status"
}

from_folder() {
	cd "$1"
	vm true
}

add_case "an MPI job with windows on three guests, with a package" runs_a_job_on_three_guests
add_case "two projects at once share neither packages nor logs" two_at_once
add_case "a program that is killed for memory" runs_out_of_memory
add_case "an unknown package" expect_refusal "has no package qperf.x" vm --package qperf.x true
add_case "a list in place of a package" expect_refusal "name of one" vm --package 'qperf fio' true
add_case "too many guests" expect_refusal "between 1 and 8" vm --guests 9 true
add_case "guests on another rig" expect_refusal "not go with rig solo" vm --guests 3 --rig solo true
add_case "a share that is not there" expect_refusal "no folder" vm --share nowhere true
add_case "a share over the guests' system" expect_refusal "share another" vm --share /etc true
add_case "a start above it" expect_refusal "start from another" from_folder /
run_cases
