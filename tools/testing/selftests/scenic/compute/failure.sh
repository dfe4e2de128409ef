#!/bin/bash
# SPDX-License-Identifier: MIT
# The card fails under a program that waits for a count, while its peer stays.
# shellcheck source=../core/lib.sh
. "$(dirname "$0")/../core/lib.sh"

WAITER='
import threading, scenic
sink, source, alone = (scenic.ScenicThread(scu, timeout=30) for scu in (None, None, 0))
listener = threading.Thread(target=sink.listen, args=[bytearray(8)])
listener.start(), source.connect("a"), listener.join()
print("ready", flush=True)
for call, *arguments in [
    (sink.wait_completed, "remote_write"),
    (alone.wait_completed, "remote_write"),
    (alone.set_csr, 1, 0),
]:
    try:
        call(*arguments)
    except ConnectionError as error:
        assert "the card failed or was reset" in str(error), error
    else:
        raise AssertionError(call)
closer = threading.Thread(target=sink.close)
closer.start(), source.close(), closer.join()
'

# notices FAULT REMEDY
notices() {
	local waiter

	defer "$2"
	python3 -c "$WAITER" >"$SCRATCH/output" &
	waiter=$!
	# Python is slow to load NumPy under emulation.
	WAIT_SECONDS=120 wait_until grep -q ready "$SCRATCH/output"
	"$1"
	wait "$waiter"
}

play_dead() {
	model-control dead on
}

add_case "a wait ends when the card is reset" notices reset_function restore_rig
add_case "a wait ends when the card dies" notices play_dead replug
run_cases
