// SPDX-License-Identifier: MIT
//
// Computes or checks the ICRC of RoCEv2 frames, at one line a cycle.
//
// Every line goes through the same matrix, with zeros in place of the bytes that are not covered.
// Zeros in front change nothing. Those behind advance the CRC, which a generator then undoes and a
// checker allows for. A packet always ends two bytes into a 32-bit word, so there are 16 cases.

module icrc
  import nic_pkg::*;
  import port_pkg::*;
#(
    // A checker says whether the ICRC is right, four cycles after the line that holds the end. A
    // generator gives the ICRC in wire order, after five. Either result stays until the next.
    parameter bit Check = 1'b0
) (
    input  logic                        clk_i,
    input  logic                        rst_i,
    input  logic                        valid_i,
    input  line_index_t                 line_i,
    input  line_t                       data_i,
    input  logic [1:0]                  tags_i,
    input  logic                        ipv4_i,
    // In whole words from the frame's start: where the ICRC starts, or for a checker where it ends.
    input  logic [11:0]                 end_word_i,
    output logic                        valid_o,
    output logic [(Check ? 0 : 31):0]   result_o
);
  localparam logic [31:0] Polynomial = 32'hedb88320;
  // The CRC register after any message and its CRC.
  localparam logic [31:0] Residue = 32'hdebb20e3;

  typedef logic [31:0] crc_t;
  typedef crc_t [31:0] matrix_t;
  typedef line_t [31:0] line_matrix_t;
  typedef crc_t [15:0] residues_t;

  // The CRC register after this many zero bits, or before them if the number is negative.
  function automatic crc_t advance(crc_t crc, int bits);
    for (int i = 0; i < bits; i++) crc = crc[0] ? crc >> 1 ^ Polynomial : crc >> 1;
    for (int i = 0; i > bits; i--) crc = crc[31] ? (crc ^ Polynomial) << 1 | 1 : crc << 1;
    return crc;
  endfunction

  // Row n selects the inputs whose parity is bit n of `advance(input, bits)`.
  function automatic matrix_t matrix(int bits);
    matrix_t rows = '0;
    crc_t column = advance(1, bits - 32);
    for (int i = 31; i >= 0; i--) begin
      column = advance(column, 1);
      for (int n = 0; n < 32; n++) rows[n][i] = column[n];
    end
    return rows;
  endfunction

  // The same for a line of data. It stops two bytes short, as every packet does.
  function automatic line_matrix_t line_matrix();
    line_matrix_t rows;
    for (int word = 0; word < 16; word++) begin
      matrix_t part = matrix(8 * (LineBytes - 2) - 32 * word);
      for (int n = 0; n < 32; n++) rows[n][32*word+:32] = part[n];
    end
    return rows;
  endfunction

  function automatic residues_t residues();
    residues_t values = '0;
    for (int words = 0; words < 16; words++) values[words] = advance(Residue, 32 * words);
    return values;
  endfunction

  function automatic crc_t multiply(matrix_t rows, crc_t crc);
    crc_t product;
    for (int n = 0; n < 32; n++) product[n] = ^(rows[n] & crc);
    return product;
  endfunction

  // The bits of an untagged frame that count as ones. The ICRC starts from all ones with eight
  // bytes of ones, which is the same as starting from zero with four, in front of the IP header.
  function automatic logic [2*LineBytes-1:0][7:0] variant_bits(logic ipv4);
    logic [2*LineBytes-1:0][7:0] bits = '0;
    int udp = ipv4 ? 14 + 20 : 14 + 40;
    bits[10+:4] = '1;
    if (ipv4) begin
      bits[14+1] = '1;  // The traffic class
      bits[14+8] = '1;  // The time to live
      bits[14+10+:2] = '1;  // The checksum
    end else begin
      bits[14+:4] = 32'hffffff0f;  // The traffic class and the flow label
      bits[14+7] = '1;  // The hop limit
    end
    bits[udp+6+:2] = '1;  // The UDP checksum
    bits[udp+8+4] = '1;  // The BTH's congestion bits
    return bits;
  endfunction

  localparam line_matrix_t LineMatrix = line_matrix();
  localparam matrix_t NextLine = matrix(8 * LineBytes);
  localparam line_t [1:0] Ipv4Variant = variant_bits(1'b1);
  localparam line_t [1:0] Ipv6Variant = variant_bits(1'b0);

  typedef struct packed {
    logic       valid;
    logic       first;
    logic       last;
    // The words of zeros behind the packet.
    logic [3:0] excess;
  } control_t;

  control_t masked_control_q, product_control_q;
  line_t masked_q;
  crc_t product_q, crc_q;
  logic done_q;
  logic [3:0] excess_q;

  // Lines after the end need no care, since they give no result.
  always_ff @(posedge clk_i) begin
    masked_control_q.valid <= valid_i && !rst_i;
    if (valid_i) begin
      automatic logic last = line_i == end_word_i[11:4];
      automatic lanes_t lanes = last ? first_lanes({1'b0, end_word_i[3:0], 2'd2}) : '1;
      automatic line_t ones = '0;
      if (line_i < 2) begin
        automatic line_t [1:0] variant = (ipv4_i ? Ipv4Variant : Ipv6Variant) << {tags_i, 5'b0};
        ones = line_i[0] ? variant[1] : variant[0];
      end
      if (line_i == 0) lanes &= ~first_lanes(7'(ip_start(tags_i)));
      masked_q <= blend(lanes, data_i, '0) | ones;
      masked_control_q.first <= line_i == 0;
      masked_control_q.last <= last;
      masked_control_q.excess <= ~end_word_i[3:0];
    end
  end

  always_ff @(posedge clk_i) begin
    product_control_q <= masked_control_q;
    if (masked_control_q.valid) begin
      for (int n = 0; n < 32; n++) product_q[n] <= ^(LineMatrix[n] & masked_q);
    end
    if (rst_i) product_control_q.valid <= 1'b0;
  end

  always_ff @(posedge clk_i) begin
    done_q <= product_control_q.valid && product_control_q.last && !rst_i;
    if (product_control_q.valid) begin
      crc_q <= product_q ^ (product_control_q.first ? '0 : multiply(NextLine, crc_q));
      excess_q <= product_control_q.excess;
    end
  end

  if (Check) begin : gen_check
    localparam residues_t Residues = residues();

    always_ff @(posedge clk_i) begin
      valid_o <= done_q && !rst_i;
      if (done_q) result_o <= crc_q == Residues[excess_q];
    end
  end else begin : gen_generate
    localparam matrix_t Back1 = matrix(-32);
    localparam matrix_t Back2 = matrix(-64);
    localparam matrix_t Back4 = matrix(-128);
    localparam matrix_t Back8 = matrix(-256);

    logic half_done_q;
    logic [3:2] rest_q;
    crc_t half_q;

    always_ff @(posedge clk_i) begin
      half_done_q <= done_q && !rst_i;
      if (done_q) begin
        automatic crc_t crc = excess_q[0] ? multiply(Back1, crc_q) : crc_q;
        half_q <= excess_q[1] ? multiply(Back2, crc) : crc;
        rest_q <= excess_q[3:2];
      end

      valid_o <= half_done_q && !rst_i;
      if (half_done_q) begin
        automatic crc_t crc = rest_q[2] ? multiply(Back4, half_q) : half_q;
        result_o <= ~(rest_q[3] ? multiply(Back8, crc) : crc);
      end
    end
  end
endmodule
