// SPDX-License-Identifier: MIT
//
// Adds 64-bit numbers in two cycles, since their carry chain is too long for one. The sum stays
// until the next one.

module wide_adder (
    input  logic        clk_i,
    input  logic        valid_i,
    input  logic [63:0] a_i,
    input  logic [63:0] b_i,
    output logic [64:0] sum_o
);
  logic valid_q;
  logic [32:0] low_q, high_q;

  always_ff @(posedge clk_i) begin
    valid_q <= valid_i;
    if (valid_q) sum_o <= {high_q + 33'(low_q[32]), low_q[31:0]};
    if (valid_i) begin
      low_q  <= 33'(a_i[31:0]) + 33'(b_i[31:0]);
      high_q <= 33'(a_i[63:32]) + 33'(b_i[63:32]);
    end
  end
endmodule
