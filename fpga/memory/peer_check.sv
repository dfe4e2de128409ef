// SPDX-License-Identifier: MIT
//
// Says, two cycles after `valid_i`, whether a DMA address lies in a peer range (§7.5).

module peer_check
  import memory_pkg::*;
(
    input  logic         clk_i,
    input  peer_ranges_t ranges_i,
    input  logic         valid_i,
    input  logic [63:0]  address_i,
    output logic         inside_o
);
  logic [1:0] before_start, before_limit;

  always_ff @(posedge clk_i) inside_o <= |(~before_start & before_limit);

  for (genvar i = 0; i < 2; i++) begin : gen_range
    wide_comparator u_start (
        .clk_i, .valid_i, .a_i({1'b0, address_i}), .b_i({1'b0, ranges_i.starts[i]}),
        .less_o(before_start[i])
    );

    wide_comparator u_limit (
        .clk_i, .valid_i, .a_i({1'b0, address_i}), .b_i(ranges_i.limits[i]),
        .less_o(before_limit[i])
    );
  end
endmodule
