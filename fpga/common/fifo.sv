// SPDX-License-Identifier: MIT
//
// A queue of `Depth` + 1 values, where `Depth` is a power of two. A value takes two cycles to pass
// through. All outputs but `in_ready_o` and `empty_o` are registers, and no path crosses the queue.

module fifo #(
    parameter type T = logic,
    parameter int Depth = 16
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    input  T     in_i,
    output logic out_valid_o,
    input  logic out_ready_i,
    output T     out_o,
    output logic empty_o
);
  localparam int Bits = $clog2(Depth);

  logic [$bits(T)-1:0] memory[Depth];
  logic [Bits:0] head_q, tail_q;

  assign in_ready_o = (head_q ^ tail_q) != {1'b1, Bits'(0)};
  assign empty_o = head_q == tail_q && !out_valid_o;

  always_ff @(posedge clk_i) begin
    if (in_valid_i && in_ready_o) begin
      memory[tail_q[Bits-1:0]] <= in_i;
      tail_q <= tail_q + 1'b1;
    end
    if (!out_valid_o || out_ready_i) begin
      out_valid_o <= head_q != tail_q;
      if (head_q != tail_q) begin
        out_o  <= T'(memory[head_q[Bits-1:0]]);
        head_q <= head_q + 1'b1;
      end
    end
    if (rst_i) begin
      head_q <= '0;
      tail_q <= '0;
      out_valid_o <= 1'b0;
    end
  end
endmodule
