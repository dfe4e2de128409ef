// SPDX-License-Identifier: MIT
//
// Keeps the earliest of the deadlines that it is given. When that passes, it pulses `due_o` and
// forgets them all, so its owner must then give it those that remain.

module deadline_timer
  import nic_pkg::*;
(
    input  logic  clk_i,
    input  logic  rst_i,
    input  time_t now_us_i,
    input  logic  add_i,
    input  time_t deadline_i,
    output logic  due_o
);
  logic running_q;
  time_t earliest_q;

  always_ff @(posedge clk_i) begin
    due_o <= 1'b0;
    if (running_q && has_passed(earliest_q, now_us_i)) begin
      running_q <= 1'b0;
      due_o <= 1'b1;
    end
    // If the two coincide, the deadline that has passed stays and causes a second pulse.
    if (add_i) begin
      running_q <= 1'b1;
      if (!running_q || has_passed(deadline_i, earliest_q)) earliest_q <= deadline_i;
    end
    if (rst_i) begin
      running_q <= 1'b0;
      due_o <= 1'b0;
    end
  end
endmodule
