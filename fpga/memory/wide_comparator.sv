// SPDX-License-Identifier: MIT
//
// Compares addresses and limits by halves. The result follows `valid_i` by one cycle.

module wide_comparator (
    input  logic        clk_i,
    input  logic        valid_i,
    input  logic [64:0] a_i,
    input  logic [64:0] b_i,
    output logic        less_o
);
  logic high_less_q, high_equal_q, low_less_q;

  assign less_o = high_less_q || high_equal_q && low_less_q;

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      high_less_q  <= a_i[64:32] < b_i[64:32];
      high_equal_q <= a_i[64:32] == b_i[64:32];
      low_less_q   <= a_i[31:0] < b_i[31:0];
    end
  end
endmodule
