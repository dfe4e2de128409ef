// SPDX-License-Identifier: MIT
//
// The list of CQs whose event waits for its moderation period (§6.3). When the earliest period
// ends, it offers each of them once, and those that must still wait are put back.

module cq_timers
  import nic_pkg::*;
(
    input  logic  clk_i,
    input  logic  rst_i,
    input  time_t now_us_i,
    // A pulse.
    input  logic  wait_i,
    input  time_t deadline_i,
    // With `wait_i`, if the CQ is not in the list yet.
    input  logic  enlist_i,
    input  cq_t   cq_i,
    output logic  check_valid_o,
    input  logic  check_ready_i,
    output cq_t   check_o,
    output logic  idle_o
);
  typedef logic [$bits(cq_t):0] count_t;

  logic due, due_q, has_room, head_valid, taken, timer_idle, unused_empty;
  cq_t head;
  count_t listed_q, unchecked_q;

  assign taken = check_valid_o && check_ready_i;
  assign idle_o = timer_idle && !due_q && unchecked_q == 0;

  always_ff @(posedge clk_i) begin
    check_valid_o <= head_valid && unchecked_q != 0 && !taken;
    check_o <= head;
    listed_q <= listed_q + count_t'(enlist_i) - count_t'(taken);
    if (taken) unchecked_q <= unchecked_q - 1'b1;
    if (due_q && unchecked_q == 0) begin
      due_q <= 1'b0;
      unchecked_q <= listed_q;
    end
    if (due) due_q <= 1'b1;
    if (rst_i) begin
      check_valid_o <= 1'b0;
      due_q <= 1'b0;
      listed_q <= '0;
      unchecked_q <= '0;
    end else assert (has_room || !enlist_i);
  end

  earliest_deadline u_timer (
      .clk_i, .rst_i, .now_us_i, .clear_i(due), .valid_i(wait_i), .deadline_i, .passed_o(due),
      .idle_o(timer_idle)
  );

  fifo #(.T(cq_t), .Depth(2 ** $bits(cq_t))) u_list (
      .clk_i, .rst_i, .in_valid_i(enlist_i), .in_ready_o(has_room), .in_i(cq_i),
      .out_valid_o(head_valid), .out_ready_i(taken), .out_o(head), .empty_o(unused_empty)
  );

  handshake_check #(.T(cq_t)) u_due_check (
      .clk_i, .rst_i, .valid_i(check_valid_o), .ready_i(check_ready_i), .data_i(check_o)
  );
endmodule
