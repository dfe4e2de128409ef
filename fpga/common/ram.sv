// SPDX-License-Identifier: MIT
//
// A RAM with one write port and one read port, which reads in every cycle. A read in the cycle of
// a write to the same address gives the old value.

module ram #(
    parameter type T = logic,
    parameter int Depth = 2,
    // 2, or 1 for a reader that puts the value straight into a register of its own.
    parameter int Latency = 2
) (
    input  logic                     clk_i,
    input  logic                     write_i,
    input  logic [$clog2(Depth)-1:0] write_address_i,
    input  T                         write_data_i,
    input  logic [$clog2(Depth)-1:0] read_address_i,
    output T                         read_data_o
);
  logic [$bits(T)-1:0] memory[Depth];
  T read_q;

  always_ff @(posedge clk_i) begin
    if (write_i) memory[write_address_i] <= write_data_i;
    read_q <= T'(memory[read_address_i]);
  end

  if (Latency == 1) begin : gen_direct
    assign read_data_o = read_q;
  end else begin : gen_registered
    always_ff @(posedge clk_i) read_data_o <= read_q;
  end
endmodule
