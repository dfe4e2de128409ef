// SPDX-License-Identifier: MIT
//
// Sends the responder's READ responses, acknowledgements and CNPs. A QP's latest acknowledgement
// waits for its earlier READs. It begins a packet only if that has room, so receiving never waits
// for sending.

module response_sender
  import roce_pkg::*;
  import abi_pkg::*;
  import nic_pkg::*;
  import transport_pkg::*;
(
    input  logic            clk_i,
    input  logic            rst_i,
    input  time_t           now_us_i,
    input  logic            hold_i,
    input  qp_update_t      update_i,
    input  dcqcn_config_t   dcqcn_i,
    input  flag_write_t     throttle_i,
    input  logic            wake_valid_i,
    output logic            wake_ready_o,
    input  slot_t           wake_i,
    input  logic            outcome_valid_i,
    output logic            outcome_ready_o,
    input  outcome_t        outcome_i,
    // This QP has received a packet that a switch has marked.
    input  logic            marked_valid_i,
    output logic            marked_ready_o,
    input  slot_t           marked_i,
    output logic            part_valid_o,
    input  logic            part_ready_i,
    output tx_part_t        part_o,
    output logic            cnp_sent_o,
    output logic            drained_o,
    output logic            idle_o
);
  // The least cycles between two acknowledgements of one QP. In a burst of small requests each then
  // covers several, which spares the wire and the peer's completer.
  localparam logic [6:0] AckGap = 40;
  localparam int PlaceBits = $clog2(ReadsInFlight);

  typedef struct packed {
    address_vector_t address;
    logic [23:0]     remote_qp;
    logic [31:0]     pd;
    logic [3:0]      mtu_log2;
  } settings_t;

  typedef struct packed {
    read_count_t head;
    read_count_t tail;
    // The packets sent for the oldest READ, and the PSN after the newest.
    psn_t        sent;
    psn_t        end_psn;
    logic        acknowledge;
    logic [7:0]  syndrome;
    psn_t        psn;
    logic [23:0] msn;
    // A CNP waits. One has been due before, and this is when.
    logic        cnp;
    logic        has_notified;
    logic [31:0] notified_us;
  } context_t;

  typedef struct packed {
    range_t      range;
    psn_t        psn;
    logic [23:0] msn;
    logic        duplicate;
  } read_t;

  typedef enum logic [3:0] {
    Idle,
    Load,
    Compare,
    Merge,
    Age,
    Interval,
    Mark,
    Choose,
    Locate,
    Measure,
    Send,
    Store
  } step_e;

  step_e step_q, task_q;
  logic starts_mark, starts_merge, starts_turn, wake_valid_q, next_valid, scheduler_idle, throttled;
  logic own_wake_ready, is_due_q;
  slot_t slot_q, address, next, wake_q, acknowledged_q;
  settings_t settings;
  context_t loaded, qp_q;
  reply_t reply_q;
  range_t range_q;
  read_t read;
  logic [63:0] address_q;
  logic [31:0] offset_q, left_q, age_q;
  logic restart, supersedes_q, enqueues, has_reads, sleeps_q, was_last_q, first, last;
  // It counts down to -1.
  logic [6:0] gap_q;
  logic in_gap;
  length_t mtu_q;

  // Sending takes turns with the other work, so that neither starves.
  assign starts_turn = step_q == Idle && next_valid && !hold_i && !part_valid_o &&
      (task_q != Choose || !outcome_valid_i && !marked_valid_i);
  assign starts_mark = step_q == Idle && marked_valid_i && !starts_turn;
  assign starts_merge = step_q == Idle && outcome_valid_i && !starts_turn && !marked_valid_i;
  assign outcome_ready_o = starts_merge;
  assign marked_ready_o = starts_mark;
  assign address = step_q != Idle ? slot_q : starts_turn ? next : marked_valid_i ? marked_i :
      outcome_valid_i ? outcome_i.slot : update_i.slot;
  assign drained_o = step_q == Idle && !part_valid_o && !wake_valid_q;
  assign idle_o = drained_o && scheduler_idle && !in_gap;
  assign in_gap = !gap_q[6];
  assign restart = update_i.valid && update_i.restart;

  // A requester that has gone back asks again for all that follows. So it does if a READ finds no
  // room here.
  assign enqueues = step_q == Merge && reply_q.read &&
      (supersedes_q || (qp_q.tail ^ qp_q.head) != read_count_t'(ReadsInFlight));
  assign has_reads = qp_q.head != qp_q.tail;
  assign first = qp_q.sent == 0;
  assign last = left_q <= 32'(mtu_q);

  function automatic tx_part_t response(logic [7:0] opcode, psn_t psn, logic [7:0] syndrome,
                                        logic [23:0] msn);
    tx_part_t part = '0;
    part.first = 1'b1;
    part.last = 1'b1;
    part.has_frame = 1'b1;
    part.packet.address = settings.address;
    part.packet.header.opcode = opcode;
    part.packet.header.destination = settings.remote_qp;
    part.packet.header.psn = psn;
    part.packet.header.extension[3:0] = swap32({syndrome, msn});
    return part;
  endfunction

  function automatic tx_part_t read_response();
    logic [7:0] opcode = first ? (last ? RcReadOnly : RcReadFirst) :
        last ? RcReadLast : RcReadMiddle;
    tx_part_t part = response(opcode, read.psn + qp_q.sent, SyndromeAck, read.msn);
    part.length = last ? length_t'(left_q) : mtu_q;
    part.paced = 1'b1;
    part.packet.length = part.length;
    // A key may rightly be gone by the time that a needless duplicate is answered.
    part.notice.kind = read.duplicate ? NoticeNone : NoticeResponse;
    part.notice.slot = slot_q;
    part.notice.request.end_psn = part.packet.header.psn;
    part.notice.request.length = 32'(read.msn);
    part.lookup.kind = left_q == 0 ? LookupNothing : LookupKey;
    part.lookup.rights = RemoteRead;
    part.lookup.pd = settings.pd;
    part.lookup.key = read.range.key;
    part.lookup.address = address_q;
    part.lookup.length = left_q;
    return part;
  endfunction

  function automatic tx_part_t notification();
    tx_part_t part = response(Cnp, '0, '0, '0);
    part.packet.address.traffic_class = {dcqcn_i.cnp_dscp, 2'b0};
    part.packet.address.priority_ = 8'(dcqcn_i.cnp_priority);
    return part;
  endfunction

  task automatic offer_acknowledgement();
    part_valid_o <= qp_q.acknowledge;
    part_o <= response(RcAcknowledge, qp_q.psn, qp_q.syndrome, qp_q.msn);
  endtask

  always_ff @(posedge clk_i) begin
    // With no other QP in line, this one need not queue up.
    automatic step_e onward = scheduler_idle && !hold_i && !part_valid_o ? Choose : Store;

    cnp_sent_o <= 1'b0;
    if (part_ready_i) part_valid_o <= 1'b0;
    if (own_wake_ready) wake_valid_q <= 1'b0;
    if (in_gap) gap_q <= gap_q - 1'b1;

    unique case (step_q)
      Idle:
      if (starts_turn || starts_mark || starts_merge) begin
        slot_q <= address;
        task_q <= starts_turn ? Choose : starts_mark ? Age : Merge;
        reply_q <= outcome_i.reply;
        range_q <= outcome_i.range;
        step_q <= Load;
      end else begin
        // Software may let go of a QP as soon as it sees a receive, while the peer still waits.
        qp_q <= loaded;
        if (restart && update_i.commanded && qp_q.head == qp_q.tail) offer_acknowledgement();
      end
      Load: begin
        qp_q <= loaded;
        {supersedes_q, sleeps_q} <= '0;
        was_last_q <= acknowledged_q == slot_q;
        step_q <= task_q == Merge && reply_q.read && reply_q.duplicate ? Compare : task_q;
      end
      Compare: begin
        supersedes_q <= $signed(reply_q.psn - qp_q.end_psn) < 0;
        step_q <= Merge;
      end
      Merge: begin
        if (reply_q.clear || supersedes_q) begin
          qp_q.head <= qp_q.tail;
          qp_q.sent <= '0;
        end
        if (enqueues) begin
          qp_q.tail <= qp_q.tail + 1'b1;
          qp_q.end_psn <= reply_q.end_psn;
          // A response acknowledges all before it, but a duplicate's does not replace a NAK.
          if (!reply_q.duplicate || qp_q.syndrome == SyndromeAck) qp_q.acknowledge <= 1'b0;
        end
        if (reply_q.acknowledge && !(reply_q.duplicate && qp_q.acknowledge)) begin
          qp_q.acknowledge <= 1'b1;
          qp_q.syndrome <= reply_q.syndrome;
          qp_q.psn <= reply_q.psn;
          qp_q.msn <= reply_q.msn;
        end
        step_q <= onward;
      end
      Age: begin
        age_q  <= now_us_i[31:0] - qp_q.notified_us;
        step_q <= Interval;
      end
      Interval: begin
        is_due_q <= |age_q[31:17] || age_q[16:0] >= dcqcn_i.cnp_interval_us;
        step_q   <= Mark;
      end
      Mark: begin
        if (!qp_q.has_notified || is_due_q) begin
          {qp_q.cnp, qp_q.has_notified} <= '1;
          qp_q.notified_us <= now_us_i[31:0];
        end
        step_q <= onward;
      end
      Choose: begin
        offset_q <= packet_bytes(qp_q.sent, settings.mtu_log2);
        mtu_q <= mtu_bytes(settings.mtu_log2);
        step_q <= Store;
        if (qp_q.cnp) begin
          {part_valid_o, cnp_sent_o} <= '1;
          part_o <= notification();
          qp_q.cnp <= 1'b0;
        end else if (has_reads) begin
          sleeps_q <= throttled;
          if (!throttled) step_q <= Locate;
        end else if (qp_q.acknowledge && !(in_gap && was_last_q)) begin
          offer_acknowledgement();
          qp_q.acknowledge <= 1'b0;
          acknowledged_q <= slot_q;
          gap_q <= AckGap;
        end
      end
      Locate: step_q <= Measure;
      Measure: begin
        left_q <= read.range.length - offset_q;
        address_q <= advance(read.range.address, offset_q);
        step_q <= Send;
      end
      Send: begin
        part_valid_o <= 1'b1;
        part_o <= read_response();
        qp_q.sent <= last ? '0 : qp_q.sent + 1'b1;
        if (last) qp_q.head <= qp_q.head + 1'b1;
        step_q <= Store;
      end
      Store:
      if (!wake_valid_q) begin
        wake_valid_q <= !sleeps_q && (qp_q.cnp || qp_q.acknowledge || has_reads);
        wake_q <= slot_q;
        step_q <= Idle;
      end
      default: step_q <= Idle;
    endcase

    if (rst_i) begin
      step_q <= Idle;
      slot_q <= '0;
      task_q <= Choose;
      gap_q <= '1;
      cnp_sent_o <= 1'b0;
      part_valid_o <= 1'b0;
      wake_valid_q <= 1'b0;
    end
  end

  qp_scheduler #(.Inputs(2)) u_scheduler (
      .clk_i, .rst_i, .waiting_i('0),
      .wake_valid_i({wake_valid_i, wake_valid_q}),
      .wake_ready_o({wake_ready_o, own_wake_ready}), .wake_i('{wake_q, wake_i}),
      .next_valid_o(next_valid), .next_ready_i(starts_turn), .next_o(next), .idle_o(scheduler_idle)
  );

  ram #(.T(logic), .Depth(Slots), .Latency(1)) u_throttles (
      .clk_i, .write_i(throttle_i.valid), .write_address_i(throttle_i.slot),
      .write_data_i(throttle_i.value), .read_address_i(slot_q), .read_data_o(throttled)
  );

  ram #(.T(settings_t), .Depth(Slots)) u_settings (
      .clk_i, .write_i(update_i.valid), .write_address_i(update_i.slot),
      .write_data_i('{
          update_i.settings.address, update_i.settings.remote_qp, update_i.settings.pd,
          update_i.settings.mtu_log2
      }),
      .read_address_i(address), .read_data_o(settings)
  );

  ram #(.T(context_t), .Depth(Slots), .Latency(1)) u_contexts (
      .clk_i, .write_i(restart || step_q == Store),
      .write_address_i(restart ? update_i.slot : slot_q), .write_data_i(restart ? '0 : qp_q),
      .read_address_i(address), .read_data_o(loaded)
  );

  ram #(.T(read_t), .Depth(Slots * ReadsInFlight)) u_reads (
      .clk_i, .write_i(enqueues), .write_address_i({slot_q, qp_q.tail[PlaceBits-1:0]}),
      .write_data_i('{range_q, reply_q.psn, reply_q.msn, reply_q.duplicate}),
      .read_address_i({slot_q, qp_q.head[PlaceBits-1:0]}), .read_data_o(read)
  );

  handshake_check #(.T(tx_part_t)) u_part_check (
      .clk_i, .rst_i, .valid_i(part_valid_o), .ready_i(part_ready_i), .data_i(part_o)
  );
endmodule
