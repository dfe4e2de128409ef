// SPDX-License-Identifier: MIT
//
// Tells when the earliest of the deadlines since the last `clear_i` has passed. They come at least
// two cycles apart.

module earliest_deadline
  import nic_pkg::*;
(
    input  logic  clk_i,
    input  logic  rst_i,
    input  time_t now_us_i,
    input  logic  clear_i,
    input  logic  valid_i,
    input  time_t deadline_i,
    output logic  passed_o,
    output logic  idle_o
);
  time_t candidate_q, earliest_q;
  // `compared_q` says that `passed_q` is about the present `earliest_q`.
  logic valid_q, earlier_q, armed_q, compared_q, passed_q, takes;

  assign takes = valid_q && (earlier_q || !armed_q || clear_i);
  assign passed_o = compared_q && passed_q;
  assign idle_o = !valid_i && !valid_q && compared_q == armed_q && !passed_o;

  always_ff @(posedge clk_i) begin
    valid_q <= valid_i;
    candidate_q <= deadline_i;
    earlier_q <= has_passed(deadline_i, earliest_q);
    passed_q <= has_passed(earliest_q, now_us_i);
    if (takes) earliest_q <= candidate_q;
    armed_q <= takes || armed_q && !clear_i;
    compared_q <= armed_q && !clear_i && !takes;
    if (rst_i) {valid_q, armed_q, compared_q} <= '0;
    else assert (!(valid_i && valid_q));
  end
endmodule
