// SPDX-License-Identifier: MIT
//
// Chooses among requests in turn. The choice is combinational, and moves on once it is taken.

module arbiter #(
    parameter int Inputs = 2
) (
    input  logic                      clk_i,
    input  logic                      rst_i,
    input  logic [Inputs-1:0]         request_i,
    output logic [Inputs-1:0]         grant_o,
    output logic [$clog2(Inputs)-1:0] index_o,
    input  logic                      taken_i
);
  // The inputs after the one that was taken last.
  logic [Inputs-1:0] later_q, candidates;

  always_comb begin
    candidates = |(request_i & later_q) ? request_i & later_q : request_i;
    grant_o = '0;
    index_o = '0;
    for (int i = Inputs - 1; i >= 0; i--) begin
      if (candidates[i]) begin
        grant_o = Inputs'(1) << i;
        index_o = $clog2(Inputs)'(i);
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (taken_i) later_q <= ~(grant_o | (grant_o - 1'b1));
    if (rst_i) later_q <= '0;
  end
endmodule
