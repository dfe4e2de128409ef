// SPDX-License-Identifier: MIT
//
// The MSI-X table and its pending bits, in BAR4.

module msix_table
  import nic_pkg::*;
  import pcie_pkg::*;
(
    input  logic          clk_i,
    input  logic          rst_i,
    input  logic          enable_i,
    input  logic          function_mask_i,

    input  logic          access_valid_i,
    output logic          access_ready_o,
    input  logic          access_write_i,
    input  logic [11:2]   access_offset_i,
    input  logic [31:0]   access_data_i,
    output logic [31:0]   access_data_o,

    // Raising a vector either makes it pending, or has the caller send its message.
    input  logic          raise_valid_i,
    output logic          raise_ready_o,
    input  msix_vector_t  vector_i,
    output logic          send_o,
    output msix_message_t message_o,
    // A pulse for each message that no completion can overtake any more, or one for them all.
    input  logic          sent_i,
    input  logic          all_sent_i,

    // A pending vector is no longer masked, and should be raised again.
    output logic          due_o,
    output msix_vector_t  due_vector_o
);
  localparam logic [11:0] PendingOffset = 12'(abi_pkg::MSIX_PENDING);

  typedef enum logic [1:0] {
    AddressLow,
    AddressHigh,
    MessageData,
    VectorControl
  } field_e;

  msix_message_t messages_q[Eqs];
  logic [Eqs-1:0] masked_q, pending_q, unmasked;
  // More than the write path holds.
  logic [7:0] unsent_q;
  logic sending_q;

  msix_vector_t entry;
  field_e field;
  logic in_table, raises;

  assign entry = access_offset_i[4+:$bits(entry)];
  assign field = field_e'(access_offset_i[3:2]);
  assign in_table = access_offset_i[11:4] < 8'(Eqs);
  assign unmasked = enable_i && !function_mask_i ? ~masked_q : '0;

  // A driver reads the table after masking a vector, and expects no message after that. So a read
  // waits for the messages that are on their way, and new ones wait for the read.
  assign access_ready_o = access_valid_i && (access_write_i || !sending_q && unsent_q == 0);
  assign raise_ready_o = !access_valid_i;
  assign raises = raise_valid_i && raise_ready_o;
  assign send_o = unmasked[vector_i];
  assign message_o = messages_q[vector_i];
  assign due_o = |(pending_q & unmasked);

  always_comb begin
    due_vector_o = '0;
    for (int i = Eqs - 1; i >= 0; i--) begin
      if (pending_q[i] && !masked_q[i]) due_vector_o = msix_vector_t'(i);
    end

    access_data_o = access_offset_i == PendingOffset[11:2] ? 32'(pending_q) : '0;
    if (in_table) begin
      unique case (field)
        AddressLow: access_data_o = {messages_q[entry].address[31:2], 2'b0};
        AddressHigh: access_data_o = messages_q[entry].address[63:32];
        MessageData: access_data_o = messages_q[entry].data;
        VectorControl: access_data_o = 32'(masked_q[entry]);
      endcase
    end
  end

  always_ff @(posedge clk_i) begin
    if (access_valid_i && access_write_i && in_table) begin
      unique case (field)
        AddressLow: messages_q[entry].address[31:2] <= access_data_i[31:2];
        AddressHigh: messages_q[entry].address[63:32] <= access_data_i;
        MessageData: messages_q[entry].data <= access_data_i;
        VectorControl: masked_q[entry] <= access_data_i[0];
      endcase
    end
    if (raises && enable_i) pending_q[vector_i] <= !send_o;
    sending_q <= raises && send_o && !all_sent_i;
    unsent_q <= all_sent_i ? '0 : unsent_q + 8'(sending_q) - 8'(sent_i);

    if (rst_i) begin
      messages_q <= '{default: '0};
      masked_q <= '1;
      pending_q <= '0;
    end
  end
endmodule
