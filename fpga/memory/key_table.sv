// SPDX-License-Identifier: MIT
//
// The RAM of keys. The MMU reads it in every cycle, except that each other access takes one cycle
// from it. Such an access stays valid until its pulse of `done_o`.

module key_table
  import nic_pkg::*;
  import memory_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic        wipe_i,
    input  logic [23:0] wipe_index_i,
    // The MMU does not get the RAM in the next cycle.
    output logic        reserved_o,
    input  key_index_t  lookup_index_i,
    input  logic [1:0]  access_valid_i,
    input  key_access_t access_i[2],
    output logic [1:0]  done_o,
    // Two cycles after the MMU's index, or with `done_o`.
    output key_entry_t  entry_o
);
  logic [3:0] phase_q;
  logic party_q, write_q;
  key_index_t index_q;
  key_entry_t entry_q;

  assign reserved_o = phase_q[0];
  assign done_o = 2'(phase_q[3]) << party_q;

  always_ff @(posedge clk_i) begin
    phase_q <= {phase_q[2:0], phase_q == 0 && access_valid_i != 0};
    if (phase_q == 0 && access_valid_i[!party_q]) party_q <= !party_q;

    write_q <= wipe_i || phase_q[0] && access_i[party_q].write;
    if (wipe_i) begin
      index_q <= key_index_t'(wipe_index_i);
      entry_q <= '0;
    end else if (phase_q[0]) begin
      index_q <= access_i[party_q].index;
      entry_q <= access_i[party_q].entry;
    end
    if (rst_i) begin
      phase_q <= '0;
      party_q <= 1'b0;
    end
  end

  ram #(.T(key_entry_t), .Depth(Keys)) u_keys (
      .clk_i, .write_i(write_q), .write_address_i(index_q), .write_data_i(entry_q),
      .read_address_i(phase_q[1] ? index_q : lookup_index_i), .read_data_o(entry_o)
  );
endmodule
