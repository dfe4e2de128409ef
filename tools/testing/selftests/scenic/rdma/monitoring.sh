#!/bin/bash
# SPDX-License-Identifier: MIT
# What Prometheus' node_exporter reports of the port, and the counters that bear mlx5's names.
# shellcheck source=storage.sh
. "$(dirname "$0")/storage.sh"

EXPORTER=127.0.0.1:9100
SIZE=65536
MESSAGES=50
MTU=1024

start_exporter() {
	prometheus-node-exporter --collector.disable-defaults --collector.infiniband \
		--web.disable-exporter-metrics --web.listen-address "$EXPORTER" 2>"$SCRATCH/exporter" &
	wait_until listens "${EXPORTER#*:}"
}

# scrape NAME: keeps the metrics under this name.
scrape() {
	printf 'GET /metrics HTTP/1.0\r\n\r\n' |
		socat -t "$WAIT_SECONDS" - "TCP:$EXPORTER,shut-none" >"$SCRATCH/$1"
	grep -qx 'node_scrape_collector_success{collector="infiniband"} 1' "$SCRATCH/$1" ||
		fail "the collector failed: $(<"$SCRATCH/exporter")"
}

# metric SCRAPE NAME
metric() {
	awk -v name="node_infiniband_$2{" 'index($1, name) == 1 { printf "%.0f", $2; found = 1 }
		END { exit !found }' "$SCRATCH/$1"
}

# rise NAME: from the scrape "before" to the scrape "after".
rise() {
	echo $(($(metric after "$1") - $(metric before "$1")))
}

# Without rdma_cm, TCP sets the connection up, so the card carries nothing but the messages.
perftest() {
	client-server 18515 "$1" -F -s "$SIZE" -n "$MESSAGES" -m "$MTU" -u 20 >/dev/null
}

describes_the_card() {
	start_exporter
	scrape now
	expect_match "$(grep ^node_infiniband_info "$SCRATCH/now")" \
		'board_id="[0-9a-f]{4}:[0-9a-f]{4}",.*firmware_version="[0-9.]+",hca_type="SCENIC"'
	expect_eq "$(metric now state_id) $(metric now physical_state_id)" "4 5" "active, with a link"
	expect_eq "$(metric now rate_bytes_per_second)" 12500000000
}

# counts PROGRAM DIRECTION
counts() {
	start_exporter
	scrape before
	perftest "$1"
	scrape after
	expect_eq "$(rise "port_data_$2_bytes_total")" $((SIZE * MESSAGES)) bytes
	expect_eq "$(rise "port_packets_$2_total")" $((SIZE * MESSAGES / MTU)) packets
	expect_eq "$(rise port_errors_received_total)" 0 errors
}

port_is() {
	[[ $(cat /sys/class/infiniband/*/ports/1/state) == *$1 ]]
}

follows_the_link() {
	start_exporter
	scrape before
	defer wait_until port_is ACTIVE
	defer model-control link up
	model-control link down
	wait_until port_is DOWN
	scrape after
	expect_eq "$(metric after state_id)" 1 "the state"
	expect_eq "$(rise link_downed_total)" 1 "losses of the link"
}

counts_damage() {
	start_exporter
	scrape before
	note_counters
	defer model-control corrupt 0
	model-control corrupt 0.005
	client-server 18515 ib_read_bw -F -s "$SIZE" -n "$MESSAGES" -m "$MTU" >/dev/null
	model-control corrupt 0
	scrape after
	expect_ge "$(rise port_errors_received_total)" 1 errors
	expect_eq "$(rise port_errors_received_total)" "$(counted rx_icrc_encapsulated)" "bad ICRCs"
}

survives_a_reset() {
	start_exporter
	scrape before
	expect_ge "$(metric before port_data_transmitted_bytes_total)" "$SIZE" "earlier traffic"
	reset_function
	wait_until port_is ACTIVE
	scrape after
	expect_eq "$(rise port_data_transmitted_bytes_total)" 0 "bytes across the reset"
}

# Loss moves the counters by different amounts, so a name on the wrong one shows.
has_the_names_of_mlx5() {
	local pair program

	defer model-control loss 0
	model-control loss 0.01
	client-server 18515 ib_write_bw -F -s "$SIZE" -n "$MESSAGES" >/dev/null
	for program in ib_write_bw ib_read_bw; do
		client-server --reverse 18515 "$program" -F -s "$SIZE" -n "$MESSAGES" >/dev/null
	done
	model-control loss 0
	for pair in rx_write_requests=rx_writes rx_read_requests=rx_reads \
		out_of_sequence=rx_out_of_sequence packet_seq_err=rx_sequence_naks; do
		expect_ge "$(rdma_counter "${pair%=*}")" 1 "${pair%=*}"
		expect_eq "$(rdma_counter "${pair%=*}")" "$(rdma_counter "${pair#*=}")" "$pair"
	done
	for pair in out_of_buffer=rx_no_receive duplicate_request=rx_duplicates \
		local_ack_timeout_err=timeouts np_cnp_sent=tx_cnps rp_cnp_handled=rx_cnps_handled; do
		expect_eq "$(rdma_counter "${pair%=*}")" "$(rdma_counter "${pair#*=}")" "$pair"
	done
}

add_case "the card's identity, state and rate" describes_the_card
add_case "bytes and packets sent match the WRITEs" counts ib_write_bw transmitted
add_case "bytes and packets received match the READs" counts ib_read_bw received
add_case "a pulled cable" follows_the_link
add_case "damaged packets" counts_damage
add_case "mlx5's names" has_the_names_of_mlx5
add_case "the totals outlast a reset" survives_a_reset
run_cases
