// SPDX-License-Identifier: MIT
//
// Merges all writes to the host into one stream, and translates the addresses of ring entries.
// An EQE, an interrupt or a reply never overtakes a write that was offered before it by the CQs.

module write_merger
  import nic_pkg::*;
  import completion_pkg::*;
(
    input  logic          clk_i,
    input  logic          rst_i,
    input  logic          main_valid_i,
    output logic          main_ready_o,
    input  queued_write_t main_i,
    input  logic          event_valid_i,
    output logic          event_ready_o,
    input  queued_write_t event_i,
    input  logic          interrupt_valid_i,
    output logic          interrupt_ready_o,
    input  eq_t           interrupt_vector_i,
    input  logic          reply_valid_i,
    output logic          reply_ready_o,
    input  dma_write_t    reply_i,
    output logic          write_valid_o,
    input  logic          write_ready_i,
    output dma_write_t    write_o,
    output logic          lookup_valid_o,
    input  logic          lookup_ready_i,
    output lookup_t       lookup_o,
    input  logic          translation_valid_i,
    input  translation_t  translation_i,
    output logic          empty_o
);
  typedef struct packed {
    logic       in_ring;
    dma_write_t write;
  } pending_t;

  // The three other sources share this register, which takes turns with the main stream.
  logic side_valid_q, side_turn_q, take_side, has_room, translator_empty;
  queued_write_t side_q, next;
  logic [2:0] grant;
  logic [1:0] unused_index;
  pending_t translated;
  translation_t translation;

  assign {reply_ready_o, interrupt_ready_o, event_ready_o} = side_valid_q ? '0 : grant;
  assign take_side = side_valid_q && (side_turn_q || !main_valid_i);
  assign main_ready_o = has_room && !take_side;
  assign next = take_side ? side_q : main_i;
  assign empty_o = translator_empty && !side_valid_q;

  always_comb begin
    write_o = translated.write;
    if (translated.in_ring) begin
      write_o.marked  = translation.marked;
      write_o.address = translation.address;
    end
  end

  always_ff @(posedge clk_i) begin
    if (main_valid_i && main_ready_o) side_turn_q <= side_valid_q;
    if (take_side && has_room) {side_valid_q, side_turn_q} <= '0;
    if (!side_valid_q && grant != 0) begin
      side_valid_q <= 1'b1;
      side_q <= '0;
      if (event_ready_o) side_q <= event_i;
      else if (reply_ready_o) side_q.write <= reply_i;
      else begin
        side_q.write.kind <= WriteInterrupt;
        side_q.write.data <= 256'(interrupt_vector_i);
      end
    end
    if (rst_i) {side_valid_q, side_turn_q} <= '0;
  end

  arbiter #(.Inputs(3)) u_arbiter (
      .clk_i, .rst_i, .request_i({reply_valid_i, interrupt_valid_i, event_valid_i}),
      .grant_o(grant), .index_o(unused_index), .taken_i(!side_valid_q && grant != 0)
  );

  translator #(.T(pending_t)) u_translator (
      .*, .in_valid_i(main_valid_i || side_valid_q), .in_ready_o(has_room),
      .in_lookup_i(next.lookup), .in_i({next.lookup.kind == LookupRing, next.write}),
      .out_valid_o(write_valid_o), .out_ready_i(write_ready_i), .out_translation_o(translation),
      .out_o(translated), .empty_o(translator_empty)
  );

  handshake_check #(.T(dma_write_t)) u_write_check (
      .clk_i, .rst_i, .valid_i(write_valid_o), .ready_i(write_ready_i), .data_i(write_o)
  );
endmodule
