// SPDX-License-Identifier: MIT
//
// Asserts the rule of every handshake: an offer stays, unchanged, until it is taken.

module handshake_check #(
    parameter type T = logic
) (
    input logic clk_i,
    input logic rst_i,
    input logic valid_i,
    input logic ready_i,
    input T     data_i
);
`ifndef SYNTHESIS
  logic waiting_q;
  T offer_q;

  always_ff @(posedge clk_i) begin
    if (waiting_q && !rst_i) begin
      assert (valid_i && data_i == offer_q)
      else $error("an offer was withdrawn or changed");
    end
    waiting_q <= valid_i && !ready_i && !rst_i;
    if (valid_i && !ready_i) offer_q <= data_i;
  end
`endif
endmodule
