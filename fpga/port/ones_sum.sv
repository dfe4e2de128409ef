// SPDX-License-Identifier: MIT
//
// The ones' complement sum (RFC 1071) of chosen bytes of a frame, at one line a cycle. It appears
// six cycles after the last line, and stays until the next. Bits 7:0 belong to the even lanes.

module ones_sum
  import nic_pkg::*;
  import port_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic        valid_i,
    input  logic        last_i,
    input  lanes_t      lanes_i,
    input  line_t       data_i,
    output logic        valid_o,
    output logic [15:0] sum_o
);
  logic [2:0] valid_q;
  logic [4:0] last_q;
  logic [31:0][15:0] words_q;
  logic [17:0] eighths_q[8];
  logic [19:0] halves_q[2];
  logic first_q;
  // Wide enough for the carries of the longest frame.
  logic [28:0] total_q;
  logic [16:0] folded_q;

  always_ff @(posedge clk_i) begin
    valid_q <= {valid_q[1:0], valid_i};
    {valid_o, last_q} <= {last_q, valid_i && last_i};
    if (valid_q[2]) first_q <= last_q[2];
    if (rst_i) begin
      valid_q <= '0;
      {valid_o, last_q} <= '0;
      first_q <= 1'b1;
    end
  end

  always_ff @(posedge clk_i) if (valid_i) words_q <= blend(lanes_i, data_i, '0);

  always_ff @(posedge clk_i) begin
    if (last_q[4]) sum_o <= folded_q[15:0] + 16'(folded_q[16]);
    if (last_q[3]) folded_q <= 17'(total_q[15:0]) + 17'(total_q[28:16]);
    if (valid_q[2]) total_q <= (first_q ? '0 : total_q) + 29'(halves_q[0]) + 29'(halves_q[1]);
    if (valid_q[1]) begin
      for (int i = 0; i < 2; i++) begin
        halves_q[i] <= 20'(eighths_q[4*i]) + 20'(eighths_q[4*i+1]) + 20'(eighths_q[4*i+2]) +
            20'(eighths_q[4*i+3]);
      end
    end
    if (valid_q[0]) begin
      for (int i = 0; i < 8; i++) begin
        eighths_q[i] <= 18'(words_q[4*i]) + 18'(words_q[4*i+1]) + 18'(words_q[4*i+2]) +
            18'(words_q[4*i+3]);
      end
    end
  end
endmodule
