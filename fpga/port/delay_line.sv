// SPDX-License-Identifier: MIT
//
// Delays values by `Cycles` cycles. The output keeps the last value until the next one arrives.

module delay_line #(
    parameter type T = logic,
    parameter int Cycles = 1
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic valid_i,
    input  T     data_i,
    output logic valid_o,
    output T     data_o,
    output logic empty_o
);
  logic [Cycles-1:0] valid_q;

  always_ff @(posedge clk_i) valid_q <= rst_i ? '0 : Cycles'({valid_q, valid_i});

  for (genvar i = 0; i < Cycles; i++) begin : gen_stage
    T data_q;

    if (i == 0) begin : gen_first
      always_ff @(posedge clk_i) if (valid_i) data_q <= data_i;
    end else begin : gen_later
      always_ff @(posedge clk_i) if (valid_q[i-1]) data_q <= gen_stage[i-1].data_q;
    end
  end

  assign valid_o = valid_q[Cycles-1];
  assign data_o  = gen_stage[Cycles-1].data_q;
  assign empty_o = valid_q == '0;
endmodule
