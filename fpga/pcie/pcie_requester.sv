// SPDX-License-Identifier: MIT
//
// Puts reads and writes on RQ, in turn by TLP. A TLP that has begun is always finished.

module pcie_requester
  import nic_pkg::*;
  import pcie_pkg::*;
(
    input  logic          clk_i,
    input  logic          rst_i,
    // Without it, all TLPs are dropped.
    input  logic          mastering_i,
    // Drops writes. A read has its tag by now, so it goes out.
    input  logic          discard_i,

    input  logic          read_valid_i,
    output logic          read_ready_o,
    input  read_tlp_t     read_i,

    input  logic          beat_valid_i,
    output logic          beat_ready_o,
    input  write_beat_t   beat_i,

    input  logic          can_track_i,
    output logic          write_sent_o,
    output write_notify_t write_notify_o,
    output logic [1:0]    write_returned_o,

    output line_t         rq_tdata_o,
    output logic [15:0]   rq_tkeep_o,
    output logic          rq_tlast_o,
    output logic [136:0]  rq_tuser_o,
    output logic          rq_tvalid_o,
    input  logic          rq_tready_i,
    input  logic [5:0]    rq_seq_num0_i,
    input  logic          rq_seq_num_valid0_i,
    input  logic [5:0]    rq_seq_num1_i,
    input  logic          rq_seq_num_valid1_i
);
  // Writes leave the block in order, so a sequence number need only tell them from reads.
  localparam logic [5:0] ReadNumber = 6'd0;
  localparam logic [5:0] WriteNumber = 6'd1;
  localparam logic [3:0] ReadLastLane = 4'($bits(rq_descriptor_t) / 32 - 1);

  logic in_write_q, dropping_q, reads_turn_q;
  logic has_room, write_waits, picks_read, takes_beat, drops;

  assign has_room = !rq_tvalid_o || rq_tready_i;
  assign write_waits = beat_valid_i && can_track_i;
  assign picks_read = !in_write_q && read_valid_i && (reads_turn_q || !write_waits);
  assign read_ready_o = has_room && picks_read;
  assign beat_ready_o = has_room && (in_write_q || can_track_i && !picks_read);
  assign takes_beat = beat_valid_i && beat_ready_o;
  assign drops = in_write_q ? dropping_q : beat_i.nothing || !mastering_i || discard_i;

  assign write_sent_o = takes_beat && beat_i.last && !drops;
  assign write_notify_o = takes_beat && beat_i.last ? beat_i.notify : '0;
  assign write_returned_o = {
    rq_seq_num_valid1_i && rq_seq_num1_i == WriteNumber,
    rq_seq_num_valid0_i && rq_seq_num0_i == WriteNumber
  };

  function automatic logic [136:0] sideband(logic first, logic last, logic [3:0] last_lane,
                                            enables_t enables, logic [5:0] number);
    logic [136:0] user = '0;
    user[FirstEnablesBit+:4] = enables.first;
    user[LastEnablesBit+:4] = enables.last;
    user[RqStartBit] = first;
    user[RqEndBit] = last;
    user[RqEndLaneBit+:4] = last ? last_lane : '0;
    user[RqSequenceBit+:6] = number;
    return user;
  endfunction

  always_ff @(posedge clk_i) begin
    if (rq_tready_i) rq_tvalid_o <= 1'b0;

    if (read_ready_o) begin
      rq_tvalid_o <= mastering_i;
      rq_tdata_o <= line_t'(
          rq_descriptor(TypeMemoryRead, read_i.range.address, read_i.range.dwords, read_i.tag));
      rq_tkeep_o <= lanes_up_to(ReadLastLane);
      rq_tlast_o <= 1'b1;
      rq_tuser_o <= sideband(1'b1, 1'b1, ReadLastLane, read_i.range.enables, ReadNumber);
      reads_turn_q <= 1'b0;
    end else if (takes_beat) begin
      rq_tvalid_o <= !drops;
      rq_tdata_o <= beat_i.data;
      rq_tkeep_o <= lanes_up_to(beat_i.last_lane);
      rq_tlast_o <= beat_i.last;
      rq_tuser_o <=
          sideband(!in_write_q, beat_i.last, beat_i.last_lane, beat_i.enables, WriteNumber);
      in_write_q <= !beat_i.last;
      dropping_q <= drops;
      reads_turn_q <= 1'b1;
    end

    if (rst_i) begin
      rq_tvalid_o <= 1'b0;
      in_write_q <= 1'b0;
      reads_turn_q <= 1'b0;
    end else begin
      assert (beat_valid_i || !in_write_q)
      else $error("the block allows no gap in a TLP");
    end
  end

  handshake_check #(.T(line_t)) u_rq_check (
      .clk_i, .rst_i, .valid_i(rq_tvalid_o), .ready_i(rq_tready_i), .data_i(rq_tdata_o)
  );
endmodule
