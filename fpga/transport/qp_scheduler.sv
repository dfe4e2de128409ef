// SPDX-License-Identifier: MIT
//
// A queue of the QPs that may have work, each at most once. So it never fills, and an engine that
// wakes a QP never waits for the one that serves it.
//
// A QP that is `waiting` has its place in the requester's queue of batches. It is not put in line
// here too, or each ACK and doorbell would move it ahead of the others.

module qp_scheduler
  import nic_pkg::*;
  import transport_pkg::*;
#(
    parameter int Inputs = 2,
    parameter bit HasWaiting = 0
) (
    input  logic              clk_i,
    input  logic              rst_i,
    input  logic [Inputs-1:0] wake_valid_i,
    output logic [Inputs-1:0] wake_ready_o,
    input  slot_t             wake_i[Inputs],
    input  flag_write_t       waiting_i,
    output logic              next_valid_o,
    input  logic              next_ready_i,
    output slot_t             next_o,
    output logic              idle_o
);
  logic queued[Slots], waiting[Slots];
  logic clearing_q, waking_q, wakes, taken, push, has_room, empty;
  slot_t slot_q, address;
  logic [Inputs-1:0] grant;
  logic [$clog2(Inputs)-1:0] chosen;

  // `queued` has one port, and a QP that is taken comes first.
  assign taken = next_valid_o && next_ready_i;
  assign address = taken ? next_o : slot_q;
  assign wakes = waking_q && !(HasWaiting && waiting[slot_q]);
  assign push = wakes && !taken && !queued[slot_q];
  assign wake_ready_o = clearing_q || waking_q ? '0 : grant;
  assign idle_o = empty && !waking_q && !clearing_q;

  always_ff @(posedge clk_i) begin
    if (waiting_i.valid) waiting[waiting_i.slot] <= waiting_i.value;
    if (taken || wakes || clearing_q) queued[address] <= waking_q && !taken;
    if (!taken) waking_q <= 1'b0;
    if (|wake_ready_o) begin
      waking_q <= 1'b1;
      slot_q   <= wake_i[chosen];
    end
    if (clearing_q) begin
      clearing_q <= slot_q != 0;
      if (slot_q != 0) slot_q <= slot_q - 1'b1;
    end
    if (rst_i) begin
      clearing_q <= 1'b1;
      waking_q <= 1'b0;
      slot_q <= slot_t'(Slots - 1);
    end else assert (has_room || !push);
  end

  arbiter #(.Inputs(Inputs)) u_arbiter (
      .clk_i, .rst_i, .request_i(wake_valid_i), .grant_o(grant), .index_o(chosen),
      .taken_i(|wake_ready_o)
  );

  // Slot 0 has no QP, and the queue holds one more than its depth.
  fifo #(.T(slot_t), .Depth(2 ** $clog2(Slots - 2))) u_queue (
      .clk_i, .rst_i, .in_valid_i(push), .in_ready_o(has_room), .in_i(slot_q),
      .out_valid_o(next_valid_o), .out_ready_i(next_ready_i), .out_o(next_o), .empty_o(empty)
  );

  handshake_check #(.T(slot_t)) u_next_check (
      .clk_i, .rst_i, .valid_i(next_valid_o), .ready_i(next_ready_i), .data_i(next_o)
  );

  for (genvar i = 0; i < Inputs; i++) begin : gen_wake
    handshake_check #(.T(slot_t)) u_check (
        .clk_i, .rst_i, .valid_i(wake_valid_i[i]), .ready_i(wake_ready_o[i]), .data_i(wake_i[i])
    );
  end
endmodule
