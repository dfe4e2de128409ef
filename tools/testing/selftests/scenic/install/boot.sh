# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A guest that boots the system of lib.sh, and shares nothing else with the host. Sourced.

rig() {
	python3 -c "import pathlib, sys, rig.accelerator, rig.logs, rig.machine; $1" "${@:2}"
}

# boot PROGRAM CARD...: has systemd run a test there, which reports on the second serial port. Each
# card is a list of the model's settings, and has a bus of its own, from 1.
boot() {
	local log=$WORK/${1##*/} index=0 card cards=() devices=() accelerator words

	words="$(rig 'print(rig.machine.KERNEL_WORDS)') rw systemd.run=$1"
	words+=" systemd.run_success_action=poweroff systemd.run_failure_action=poweroff"
	words+=" systemd.default_timeout_start_sec=infinity systemd.show_status=error"
	# What systemd redoes after an update takes an emulated guest a minute, and the host has done it.
	words+=" systemd.condition_needs_update=no"
	read -r -a accelerator < <(rig 'print(*rig.accelerator.ARGUMENTS[rig.accelerator.choose()])')

	for card in "${@:2}"; do
		index=$((index + 1))
		cards+=(--card "$SCRATCH/$index,$card")
		devices+=(-device "pcie-root-port,id=port$index,chassis=$index" -device "$(printf \
			'{"driver":"vfio-user-pci","bus":"port%d","socket":{"type":"unix","path":"%s"}}' \
			$index "$SCRATCH/$index")")
	done
	build/cargo/release/scenic-model "${cards[@]}" >"$log.model" 2>&1 &
	/usr/libexec/virtiofsd --shared-dir="$ROOT" --socket-path="$SCRATCH/root" --sandbox=none \
		--inode-file-handles=never --cache=always --log-level=error &
	wait_until grep -q ready "$log.model"
	wait_until test -e "$SCRATCH/root"

	qemu-system-x86_64 "${accelerator[@]}" -smp 2 -nodefaults -no-reboot -display none \
		-M q35,memory-backend=ram,sata=off,smbus=off,i8042=off,vmport=off \
		-object memory-backend-memfd,id=ram,size=1G,share=on \
		-chardev "socket,id=root,path=$SCRATCH/root" -device vhost-user-fs-pci,chardev=root,tag=root \
		"${devices[@]}" -kernel "$KERNEL_DIR/vmlinux" -append "$words" \
		-serial "file:$log.kernel" -serial "file:$log.output"

	tr -d '\r' <"$log.output"
	rig 'sys.exit(rig.logs.has_warning(pathlib.Path(sys.argv[1])))' "$log.kernel" ||
		fail "the kernel logged a warning in $log.kernel"
	rig 'sys.exit(rig.logs.first_violation(pathlib.Path(sys.argv[1])))' "$log.model"
	grep -q '^all passed' "$log.output" || fail "the guest's logs are $log.*"
}
