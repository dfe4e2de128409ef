// SPDX-License-Identifier: MIT
//
// The counters (§3.4). Each has a narrow accumulator, which is added to its total in a RAM when it
// is half full, and when the counter is read.

module counter_bank
  import abi_pkg::*;
  import nic_pkg::*;
  import control_pkg::*;
#(
    parameter int Sources = 1
) (
    input  logic            clk_i,
    input  logic            rst_i,
    input  logic            wipe_i,
    input  logic [23:0]     wipe_index_i,
    input  counter_events_t events_i[Sources],
    // A read stays valid until its pulse.
    input  logic            read_valid_i,
    input  counter_t        read_i,
    output logic            read_done_o,
    output logic [63:0]     total_o,
    // `TX_PKT_CNT` and `RX_DROP_CNT`.
    output logic [63:0]     sent_o,
    output logic [63:0]     dropped_o,
    output logic            idle_o
);
  // An accumulator that is half full is emptied within this many cycles.
  localparam int RoundCycles = 6 * (Counters + 1);
  localparam int EventBits = $clog2(Sources * RoundCycles) + 1;
  localparam int ByteBits = EventBits + $bits(length_t);

  typedef logic [ByteBits-1:0] amount_t;

  typedef struct packed {
    rdma_counters_t rdma;
    port_counters_t port;
  } counters_t;

  localparam counters_t CountsBytes = '{
      port: '{tx_bytes: 1, rx_bytes: 1, default: '0},
      rdma: '{tx_bytes: 1, rx_bytes: 1, default: '0}
  };

  typedef enum logic [2:0] {
    Idle,
    Read,
    Load,
    AddLow,
    AddHigh,
    Store
  } step_e;

  step_e step_q;
  counter_t counter_q, next_q;
  logic any, any_q, reading_q, carry_q;
  logic [Counters-1:0] half_full;
  // Only the bits that a counter needs are used, and synthesis removes the rest.
  logic [Counters-1:0][31:0] increments_q, accumulators_q;
  amount_t taken_q;
  logic [63:0] stored;
  logic [7:0] sent_q, dropped_q;

  function automatic int accumulator_bits(int counter);
    return CountsBytes[64*counter] ? ByteBits : EventBits;
  endfunction

  function automatic counters_t add(counters_t sum, counter_events_t events);
    port_events_t port = events.port;
    rdma_events_t rdma = events.rdma;
    sum.port.tx_frames += 64'(port.tx_frames);
    sum.port.tx_bytes += 64'(port.tx_bytes);
    sum.port.tx_multicast += 64'(port.tx_multicast);
    sum.port.tx_broadcast += 64'(port.tx_broadcast);
    sum.port.rx_frames += 64'(port.rx_frames);
    sum.port.rx_bytes += 64'(port.rx_bytes);
    sum.port.rx_multicast += 64'(port.rx_multicast);
    sum.port.rx_broadcast += 64'(port.rx_broadcast);
    sum.port.rx_pause += 64'(port.rx_pause);
    sum.port.rx_undersize += 64'(port.rx_undersize);
    sum.port.rx_oversize += 64'(port.rx_oversize);
    sum.port.rx_filtered += 64'(port.rx_filtered);
    sum.port.rx_no_buffer += 64'(port.rx_no_buffer);
    sum.port.tx_no_link += 64'(port.tx_no_link);
    sum.port.tx_oversize += 64'(port.tx_oversize);
    sum.port.tx_64 += 64'(port.tx_sizes[0]);
    sum.port.tx_127 += 64'(port.tx_sizes[1]);
    sum.port.tx_255 += 64'(port.tx_sizes[2]);
    sum.port.tx_511 += 64'(port.tx_sizes[3]);
    sum.port.tx_1023 += 64'(port.tx_sizes[4]);
    sum.port.tx_1518 += 64'(port.tx_sizes[5]);
    sum.port.tx_jumbo += 64'(port.tx_sizes[6]);
    sum.port.rx_64 += 64'(port.rx_sizes[0]);
    sum.port.rx_127 += 64'(port.rx_sizes[1]);
    sum.port.rx_255 += 64'(port.rx_sizes[2]);
    sum.port.rx_511 += 64'(port.rx_sizes[3]);
    sum.port.rx_1023 += 64'(port.rx_sizes[4]);
    sum.port.rx_1518 += 64'(port.rx_sizes[5]);
    sum.port.rx_jumbo += 64'(port.rx_sizes[6]);
    sum.rdma.tx_packets += 64'(rdma.tx_packets);
    sum.rdma.tx_bytes += 64'(rdma.tx_bytes);
    sum.rdma.rx_packets += 64'(rdma.rx_packets);
    sum.rdma.rx_bytes += 64'(rdma.rx_bytes);
    sum.rdma.rx_sends += 64'(rdma.rx_sends);
    sum.rdma.rx_writes += 64'(rdma.rx_writes);
    sum.rdma.rx_reads += 64'(rdma.rx_reads);
    sum.rdma.rx_bad_icrc += 64'(rdma.rx_bad_icrc);
    sum.rdma.rx_invalid += 64'(rdma.rx_invalid);
    sum.rdma.rx_no_receive += 64'(rdma.rx_no_receive);
    sum.rdma.rx_duplicates += 64'(rdma.rx_duplicates);
    sum.rdma.rx_out_of_sequence += 64'(rdma.rx_out_of_sequence);
    sum.rdma.rx_access_errors += 64'(rdma.rx_access_errors);
    sum.rdma.rx_sequence_naks += 64'(rdma.rx_sequence_naks);
    sum.rdma.rx_rnr_naks += 64'(rdma.rx_rnr_naks);
    sum.rdma.timeouts += 64'(rdma.timeouts);
    sum.rdma.retransmissions += 64'(rdma.retransmissions);
    sum.rdma.completion_errors += 64'(rdma.completion_errors);
    sum.rdma.cq_overruns += 64'(rdma.cq_overruns);
    return sum;
  endfunction

  // The carry out of the low byte is an enable, which keeps the carry chain short enough.
  function automatic logic [63:0] advance(logic [63:0] count, logic [7:0] amount);
    logic [8:0] low = 9'(count[7:0]) + 9'(amount);
    return {low[8] ? count[63:8] + 1'b1 : count[63:8], low[7:0]};
  endfunction

  always_comb begin
    any = 1'b0;
    for (int i = 0; i < Sources; i++) any |= events_i[i] != 0;
  end

  assign read_done_o = step_q == Store && reading_q;
  assign idle_o = step_q == Idle && !any && !any_q && half_full == 0;

  always_ff @(posedge clk_i) begin
    unique case (step_q)
      Idle:
      if (half_full != 0) begin
        next_q <= next_q == counter_t'(Counters - 1) ? '0 : next_q + 1'b1;
        counter_q <= next_q;
        reading_q <= 1'b0;
        if (half_full[next_q]) step_q <= Read;
      end else if (read_valid_i) begin
        counter_q <= read_i;
        reading_q <= 1'b1;
        step_q <= Read;
      end
      Read: begin
        taken_q <= amount_t'(accumulators_q[counter_q]);
        step_q  <= Load;
      end
      Load: begin
        total_o <= stored;
        step_q  <= AddLow;
      end
      AddLow: begin
        {carry_q, total_o[31:0]} <= 33'(total_o[31:0]) + 33'(taken_q);
        step_q <= AddHigh;
      end
      AddHigh: begin
        total_o[63:32] <= total_o[63:32] + 32'(carry_q);
        step_q <= Store;
      end
      Store: step_q <= Idle;
      default: ;
    endcase

    if (any_q || step_q == Read) begin
      for (int i = 0; i < Counters; i++) begin
        automatic logic emptied = step_q == Read && counter_q == counter_t'(i);
        automatic logic [31:0] sum = (emptied ? '0 : accumulators_q[i]) + increments_q[i];
        accumulators_q[i] <= sum & ~('1 << accumulator_bits(i));
        half_full[i] <= sum[accumulator_bits(i)-1];
      end
      sent_o <= advance(sent_o, sent_q);
      dropped_o <= advance(dropped_o, dropped_q);
    end

    any_q <= any;
    if (any || any_q) begin
      automatic counters_t sum = '0;
      for (int i = 0; i < Sources; i++) sum = add(sum, events_i[i]);
      for (int i = 0; i < Counters; i++) increments_q[i] <= sum[64*i+:32];
      sent_q <= 8'(sum.port.tx_frames);
      dropped_q <= 8'(sum.port.rx_undersize + sum.port.rx_oversize + sum.port.rx_no_buffer +
                      sum.rdma.rx_bad_icrc);
    end

    if (rst_i || wipe_i) begin
      step_q <= Idle;
      total_o <= '0;
      next_q <= '0;
      any_q <= 1'b0;
      half_full <= '0;
      increments_q <= '0;
      accumulators_q <= '0;
      {sent_q, dropped_q, sent_o, dropped_o} <= '0;
    end
  end

  ram #(.T(logic [63:0]), .Depth(2 ** $bits(counter_t)), .Latency(1)) u_totals (
      .clk_i, .write_i(wipe_i || step_q == Store),
      .write_address_i(wipe_i ? counter_t'(wipe_index_i) : counter_q), .write_data_i(total_o),
      .read_address_i(counter_q), .read_data_o(stored)
  );
endmodule
