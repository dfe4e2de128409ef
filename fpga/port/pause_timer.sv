// SPDX-License-Identifier: MIT
//
// Counts down the time that an 802.3x PAUSE frame asks for. Each frame replaces what is left.

module pause_timer (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic        obey_i,
    input  logic        valid_i,
    input  logic [15:0] quanta_i,
    output logic        paused_o
);
  // At 100 Gbit/s and 250 MHz a quantum lasts 512 bit times and a cycle 400, which is 32 to 25.
  localparam logic [21:0] Cycle = 25;

  // The time that is left, negated, so that the sign says whether there is any.
  logic [21:0] time_q;

  assign paused_o = time_q[21];

  always_ff @(posedge clk_i) begin
    if (paused_o) time_q <= time_q + Cycle;
    if (valid_i) time_q <= -{1'b0, quanta_i, 5'b0};
    if (rst_i || !obey_i) time_q <= '0;
  end
endmodule
