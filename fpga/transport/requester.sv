// SPDX-License-Identifier: MIT
//
// Turns send WQEs into packets. A QP's turn has two halves: one starts the fetch of a batch of
// WQEs, and the other carries them out once they have come. Other QPs run in between.
//
// A turn can end before any packet. The rest of the batch is then fetched again, and so is a WQE
// that must be retransmitted. A QP that uses its batches up has several on their way at once. A
// WQE that was pushed needs no fetch, and is carried out in the first half.

module requester
  import abi_pkg::*;
  import nic_pkg::*;
  import transport_pkg::*;
  import wqe_pkg::*;
(
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic             hold_i,
    input  qp_update_t       update_i,
    input  producers_write_t producers_i,
    input  pushed_t          pushed_i,
    output logic             release_push_o,
    input  window_write_t    window_i,
    input  progress_write_t  progress_i,
    input  flag_write_t      throttle_i,
    input  logic             next_valid_i,
    output logic             next_ready_o,
    input  slot_t            next_i,
    output logic             wake_valid_o,
    input  logic             wake_ready_i,
    output slot_t            wake_o,
    // The QP can do nothing until its batches have been carried out, which wakes it.
    output flag_write_t      waiting_o,

    output logic             fetch_valid_o,
    input  logic             fetch_ready_i,
    output lookup_t          fetch_lookup_o,
    output logic [6:0]       fetch_lines_o,
    output logic [10:0]      fetch_stride_o,
    output batch_t           fetch_o,
    input  logic             batch_valid_i,
    output logic             batch_ready_o,
    input  batch_t           batch_i,
    input  logic             batch_error_i,
    output logic             line_read_o,
    output logic [5:0]       line_o,
    input  line_t            line_i,

    output logic             part_valid_o,
    input  logic             part_ready_i,
    output tx_part_t         part_o,
    output logic             registration_valid_o,
    output registration_t    registration_o,
    input  logic             registration_done_i,
    input  logic             registration_ok_i,
    output logic             idle_o
);
  // A turn ends once it has sent this many bytes.
  localparam int QuantumLog2 = 15;
  localparam logic [1:0] MostBatches = 3;
  // From this stride on, only the heads of WQEs are fetched at first.
  localparam logic [3:0] LongStrideLog2 = 9;

  typedef enum logic [4:0] {
    Idle,
    Load,
    Measure,
    Plan,
    Fetch,
    Header,
    Address,
    Sum,
    Total,
    Decode,
    Check,
    Register,
    Seek,
    Skip,
    NextSegment,
    Packet,
    Size,
    Part,
    Notify,
    Store
  } step_e;

  step_e step_q;
  logic executing_q, starts_fetch, starts_batch, starts_sender;
  slot_t slot_q, address;
  send_settings_t settings;
  producers_t producers;
  window_t window;
  psn_t psn_limit;
  progress_t progress;
  logic throttled;
  send_context_t loaded, qp_q, stored;

  // The batch to fetch: its first WQE, the WQEs that are posted from there, and those in that page.
  index_t from, from_q, posted_q;
  logic [6:0] in_page_q, count_q;
  logic heads, has_push_q, takes_push, pushed_q;

  // The WQE: how many of its batch came before it, its header, and the walk over its segments.
  logic [6:0] position_q;
  logic [1:0] line_wait_q;
  logic [5:0] unit_q, last_unit_q, base_line_q, pitch_q;
  send_header_t header_q;
  address_vector_t address_q;
  checksum_t checksum_q;
  segment_t first_q, segment_q, unit;
  logic [36:0] total_q;
  logic [39:0] product_q;
  logic [31:0] addend_q, offset_q, skip_q, left_q;
  // The bytes of the segment that the next part takes, or that are skipped.
  logic [31:0] length_q;
  logic [10:0] room_q;
  logic in_batch_q, used_up_q, fits_q, shortened_q, seeking_q, beyond_q;
  logic [7:0] form_status_q, kind_status_q, status, status_q;
  notice_kind_e notice_q;

  // The packet.
  length_t need_q, mtu_q;
  packet_count_t psns_q;
  logic begins_q, last_q, opens_q, ends_packet_q;
  logic [QuantumLog2:0] sent_q;

  // These follow the context by a cycle.
  logic drained_q, reads_full_q, psns_full_q, requests_full_q, rewound_q, is_fresh_q;
  // What the turn has used of its batch, which is at least one WQE.
  logic [6:0] finished_q, begun_q;
  logic could_use_more_q;
  logic reliable, blocked, interrupted;

  assign starts_fetch = step_q == Idle && next_valid_i && !hold_i && !fetch_valid_o &&
      (executing_q || !batch_valid_i);
  assign starts_batch = step_q == Idle && batch_valid_i && !starts_fetch;
  assign starts_sender = update_i.valid && update_i.start_sender;
  assign next_ready_o = starts_fetch;
  assign batch_ready_o = step_q == Store && executing_q && !wake_valid_o;
  assign address = starts_fetch ? next_i : starts_batch ? batch_i.slot : slot_q;
  assign idle_o = step_q == Idle && !fetch_valid_o && !part_valid_o && !wake_valid_o;

  assign from = qp_q.batches == 0 ? qp_q.index : qp_q.unfetched;
  assign takes_push = has_push_q && pushed_i.index == from_q && qp_q.batches == 0 && reliable;
  assign release_push_o = has_push_q && step_q == Store;
  assign heads = settings.ring.stride_log2 >= LongStrideLog2 && !qp_q.long_wqe;
  assign line_read_o = line_wait_q == 2;
  assign unit = line_i[{unit_q[1:0], 7'b0}+:128];
  assign registration_valid_o = step_q == Register;
  assign registration_o = '{settings.pd, header_q.operands};

  assign reliable = settings.transport == TransportRc;
  assign blocked = !settings.ready || qp_q.halted || progress.send_failed || throttled ||
      qp_q.awaits_all && !drained_q || qp_q.awaits_read && reads_full_q ||
      reliable && (window.rnr_wait || psns_full_q || requests_full_q);
  assign interrupted = blocked || hold_i || sent_q[QuantumLog2] || rewound_q;
  // Software may have shortened the WQE since its first packet.
  assign status = !fits_q || !begins_q && shortened_q ? COMPLETION_STATUS_LOCAL_OPERATION :
      form_status_q != COMPLETION_STATUS_SUCCESS ? form_status_q : kind_status_q;

  always_comb begin
    stored = qp_q;
    if (executing_q) begin
      stored.batches -= 1'b1;
      stored.cut_short = !used_up_q;
      if (!used_up_q && in_batch_q) stored.batch = begins_q ? finished_q : begun_q;
      if (used_up_q && could_use_more_q) stored.batch = qp_q.batch[6] ? '0 : qp_q.batch << 1;
    end
    if (starts_sender) begin
      stored = '0;
      stored.index = index_t'(update_i.send_index);
      stored.fresh = index_t'(update_i.send_index);
      stored.psn = update_i.send_psn;
    end
  end

  always_ff @(posedge clk_i) begin
    if (step_q != Idle) begin
      drained_q <= progress.send == qp_q.index;
      reads_full_q <= read_count_t'(qp_q.reads - window.reads) >= settings.reads;
      psns_full_q <= $signed(qp_q.psn - psn_limit) >= 0;
      requests_full_q <= index_t'(qp_q.index - window.index) >> $clog2(WindowRequests) != 0;
      is_fresh_q <= qp_q.index == qp_q.fresh;
      rewound_q <= window.epoch != qp_q.epoch;
      offset_q <= packet_bytes(qp_q.packets, settings.mtu_log2);
      begins_q <= qp_q.packets == 0;
      mtu_q <= mtu_bytes(settings.mtu_log2);
      room_q <= entry_room(settings);
      pitch_q <= batch_i.heads ? 6'(HeadLines) : 6'd1 << (settings.ring.stride_log2 - 4'd6);
      finished_q <= position_q | 7'(position_q == 0);
      begun_q <= position_q + 1'b1;
      could_use_more_q <= position_q == qp_q.batch && sent_q[QuantumLog2-:2] == 0;
      fits_q <= fits_entry(room_q, header_q);
    end
  end

  always_ff @(posedge clk_i) begin
    waiting_o.valid <= starts_sender || step_q == Store;
    waiting_o.slot  <= starts_sender ? update_i.slot : slot_q;
    waiting_o.value <= stored.batches != 0 && stored.cut_short;
  end

  // The least of three numbers, which are compared side by side.
  function automatic logic [6:0] batch_size();
    logic limits = qp_q.batch != 0 && qp_q.batch < in_page_q;
    logic is_few = posted_q[15:7] == 0 && posted_q[6:0] < in_page_q &&
        (qp_q.batch == 0 || posted_q[6:0] < qp_q.batch);
    return is_few ? posted_q[6:0] : limits ? qp_q.batch : in_page_q;
  endfunction

  function automatic notice_t notice(notice_kind_e kind, logic last, psn_t end_psn);
    notice_t value = '0;
    value.kind = kind;
    value.slot = slot_q;
    value.epoch = qp_q.epoch;
    value.last = last;
    value.request = request_of(header_q, end_psn);
    value.sink = '{header_q.segments == 1, first_q.key, first_q.address};
    if (!value.sink.only) value.sink.address = '0;
    return value;
  endfunction

  function automatic tx_part_t packet_part();
    tx_part_t part = '0;
    part.first = opens_q;
    part.last = ends_packet_q;
    part.has_frame = 1'b1;
    part.paced = reliable;
    unique case (settings.transport)
      TransportEthernet: part.packet = frame_packet(header_q, checksum_q);
      TransportUd: part.packet = datagram_packet(settings, header_q, address_q, slot_q, product_q);
      default:
      part.packet = connected_packet(settings, header_q, left_q, begins_q, last_q, qp_q.psn);
    endcase
    part.packet.length = need_q;
    part.packet.header.psn = qp_q.psn;
    part.notice = notice(NoticeRequest, last_q, qp_q.psn + psns_q.whole + psn_t'(psns_q.rest));
    part.notice.ack_request = part.packet.header.ack_request;
    part.length = length_t'(length_q);
    // The rest of the segment is checked too, so that a message is seldom begun in vain.
    part.lookup = '{
        need_q == 0 ? LookupNothing : header_q.flags.inline ? LookupRing : LookupKey, LocalRead,
        settings.privileged, settings.pd, segment_q.key, segment_q.address, segment_q.length
    };
    return part;
  endfunction

  function automatic tx_part_t notice_part();
    tx_part_t part = '0;
    part.first = 1'b1;
    part.last = 1'b1;
    part.notice = notice(notice_q, 1'b1, qp_q.psn);
    part.notice.status = status_q;
    return part;
  endfunction

  // Inline data is read from the ring, as if it were a segment.
  function automatic segment_t inline_segment();
    lookup_t lookup = ring_lookup(settings.ring, qp_q.index,
                                  {3'b0, payload_start(settings.transport), 4'b0});
    return '{address: lookup.address, length: header_q.length, key: lookup.key};
  endfunction

  task automatic read_unit(logic [5:0] number);
    unit_q <= number;
    line_o <= base_line_q + 6'(number[5:2]);
    line_wait_q <= 2;
  endtask

  task automatic read_wqe(logic [5:0] line);
    unit_q <= 6'd3;
    {base_line_q, line_o} <= {line, line};
    line_wait_q <= 2;
  endtask

  always_ff @(posedge clk_i) begin
    automatic logic finishes_wqe = 1'b0;

    if (fetch_ready_i) fetch_valid_o <= 1'b0;
    if (part_ready_i) part_valid_o <= 1'b0;
    if (wake_ready_i) wake_valid_o <= 1'b0;
    if (update_i.valid && update_i.settings.state == StateRts) begin
      wake_valid_o <= 1'b1;
      wake_o <= update_i.slot;
    end
    if (line_wait_q != 0) line_wait_q <= line_wait_q - 1'b1;

    if (step_q inside {Check, Packet}) begin
      automatic logic whole = !reliable || left_q <= 32'(mtu_q);
      last_q  <= whole || is_read(header_q.opcode);
      need_q  <= is_read(header_q.opcode) ? '0 : whole ? length_t'(left_q) : mtu_q;
      psns_q  <= is_read(header_q.opcode) ? packet_count(left_q, settings.mtu_log2) : '{'0, 1'b1};
      opens_q <= 1'b1;
    end

    if (step_q == Skip || step_q == Part && !part_valid_o) begin
      segment_q.address <= advance(segment_q.address, length_q);
      segment_q.length  <= segment_q.length - length_q;
    end

    unique case (step_q)
      Idle: begin
        position_q <= '0;
        pushed_q <= 1'b0;
        sent_q <= '0;
        read_wqe('0);
        if (!batch_valid_i) line_wait_q <= '0;
        if (starts_fetch || starts_batch) begin
          slot_q <= address;
          executing_q <= starts_batch;
          step_q <= Load;
        end
      end
      Load: begin
        qp_q   <= loaded;
        step_q <= Measure;
      end
      Measure: begin
        from_q <= from;
        has_push_q <= pushed_i.valid && pushed_i.slot == slot_q && !executing_q;
        posted_q <= producers.send - from;
        in_page_q <= 7'({~from[5:0] & page_mask(settings.ring)}) + 7'd1;
        in_batch_q <= !executing_q || position_q != 0 || qp_q.index == batch_i.index;
        used_up_q <= position_q == batch_i.count;
        step_q <= !executing_q ? Plan : position_q == batch_i.count ? Store : Header;
        if (window.epoch != qp_q.epoch) begin
          qp_q.index <= window.index;
          qp_q.packets <= window.unacked - window.first_psn;
          qp_q.psn <= window.unacked;
          qp_q.epoch <= window.epoch;
          qp_q.reads <= window.reads;
          {qp_q.halted, qp_q.awaits_all, qp_q.awaits_read} <= '0;
          step_q <= position_q == 0 ? Measure : Store;
        end
      end

      Plan: begin
        count_q <= batch_size();
        pushed_q <= takes_push;
        notice_q <= progress.failed || !producers.impossible ? NoticeFlush : NoticeFatal;
        // The QP is woken again after each batch that is on its way.
        if (progress.send_failed || producers.impossible)
          step_q <= qp_q.batches == 0 ? Notify : Store;
        else if (qp_q.batches == MostBatches || qp_q.batches != 0 && qp_q.cut_short)
          step_q <= Store;
        else step_q <= blocked || posted_q == 0 ? Store : takes_push ? Header : Fetch;
      end
      Fetch: begin
        fetch_valid_o <= 1'b1;
        fetch_lookup_o <= ring_lookup(settings.ring, from_q, '0);
        fetch_lines_o <= heads ? count_q * 7'(HeadLines) :
            count_q << (settings.ring.stride_log2 - 4'd6);
        fetch_stride_o <= heads ? 11'd1 << settings.ring.stride_log2 : '0;
        fetch_o <= '{slot_q, from_q, count_q, heads};
        qp_q.batches <= qp_q.batches + 1'b1;
        qp_q.unfetched <= from_q + index_t'(count_q);
        if (!wake_valid_o) begin
          wake_valid_o <= !qp_q.cut_short && posted_q != index_t'(count_q);
          wake_o <= slot_q;
        end
        step_q <= Store;
      end

      Header:
      if (line_wait_q == 0) begin
        automatic send_header_t fetched = line_i[$bits(send_header_t)-1:0];
        automatic send_header_t header = pushed_q ? pushed_i.header : fetched;
        automatic segment_t first = pushed_q ? pushed_i.segment : line_i[3*128+:128];
        automatic logic has_more = fetched.segments[15:1] != 0 && !pushed_q;
        automatic logic unreadable = batch_error_i && !pushed_q;
        header_q <= header;
        checksum_q <= checksum_of(fetched);
        address_q[127:0] <= line_i[3*128+:128];
        first_q <= header.segments == 0 ? '0 : first;
        total_q <= header.flags.inline ? 37'(header.length) :
            header.segments == 0 ? '0 : 37'(first.length);
        addend_q <= '0;
        last_unit_q <= 6'(header.segments) + 6'(payload_start(settings.transport) - 1'b1);
        notice_q <= unreadable ? NoticeFatal : NoticeRequest;
        if (settings.transport == TransportUd) read_unit(6'd5);
        else if (has_more) read_unit(6'd4);
        if (interrupted || !in_batch_q) step_q <= Store;
        else if (unreadable) step_q <= Notify;
        else if (settings.transport == TransportUd) step_q <= Address;
        else step_q <= has_more ? Sum : Decode;
      end
      Address:
      if (line_wait_q == 0) begin
        automatic segment_t first = line_i[128+:128];
        address_q[255:128] <= line_i[127:0];
        product_q <= 40'(slot_q) * 40'(header_q.operands[0][23:0]);
        if (header_q.segments != 0) begin
          first_q <= first;
          total_q <= 37'(first.length);
        end
        unit_q <= 6'd6;
        step_q <= header_q.segments > 1 ? Sum : Decode;
      end
      Sum, Total:
      if (line_wait_q == 0) begin
        addend_q <= unit.length;
        total_q  <= total_q + 37'(addend_q);
        unit_q   <= unit_q + 1'b1;
        if (step_q == Total || !fits_q) step_q <= Decode;
        else if (batch_i.heads && last_unit_q >= 6'(4 * HeadLines)) begin
          qp_q.long_wqe <= 1'b1;
          step_q <= Store;
        end else if (unit_q == last_unit_q) step_q <= Total;
        else if (&unit_q[1:0]) read_unit(unit_q + 1'b1);
      end
      Decode: begin
        form_status_q <= form_status(header_q, total_q);
        unique case (settings.transport)
          TransportEthernet: kind_status_q <= frame_status(header_q, checksum_q);
          TransportUd: kind_status_q <= datagram_status(header_q, address_q, mtu_q);
          default: kind_status_q <= connected_status(settings, header_q);
        endcase
        shortened_q <= offset_q >= header_q.length;
        left_q <= header_q.length - offset_q;
        skip_q <= is_read(header_q.opcode) ? '0 : offset_q;
        segment_q <= header_q.flags.inline ? inline_segment() : first_q;
        unit_q <= 6'(payload_start(settings.transport));
        qp_q.long_wqe <= last_unit_q >= 6'(4 * HeadLines);
        step_q <= Check;
      end
      Check: begin
        automatic logic awaits_all = header_q.flags.fence ||
            header_q.opcode == SEND_OPCODE_INVALIDATE;
        automatic remote_t remote = header_q.operands;
        // A READ that is resumed asks only for the rest.
        remote.address = advance(remote.address, offset_q);
        if (is_read(header_q.opcode)) header_q.operands <= remote;
        status_q <= status;
        seeking_q <= !begins_q;
        {qp_q.awaits_all, qp_q.awaits_read} <= '0;
        if (status != COMPLETION_STATUS_SUCCESS) step_q <= Notify;
        else if (reliable && (awaits_all && !drained_q || is_read(header_q.opcode) && reads_full_q))
        begin
          qp_q.awaits_all <= awaits_all;
          qp_q.awaits_read <= is_read(header_q.opcode);
          step_q <= Store;
        end else if (header_q.opcode == SEND_OPCODE_FAST_REGISTER && is_fresh_q) step_q <= Register;
        else if (is_local(header_q.opcode)) step_q <= Notify;
        else step_q <= begins_q ? Size : Seek;
      end
      Register:
      if (registration_done_i) begin
        if (!registration_ok_i) status_q <= COMPLETION_STATUS_MEMORY_MANAGEMENT;
        step_q <= Notify;
      end

      // The segments' lengths add up to the message's, so these never run out of segments.
      Seek: begin
        beyond_q <= skip_q != 0 && skip_q >= segment_q.length;
        length_q <= skip_q;
        step_q   <= Skip;
      end
      Skip: begin
        skip_q <= skip_q - segment_q.length;
        seeking_q <= beyond_q;
        if (beyond_q) read_unit(unit_q + 1'b1);
        step_q <= beyond_q ? NextSegment : Size;
      end
      NextSegment:
      if (line_wait_q == 0) begin
        segment_q <= unit;
        step_q <= seeking_q ? Seek : Size;
      end
      Packet: step_q <= Size;
      Size: begin
        automatic logic ends_packet = 32'(need_q) <= segment_q.length;
        automatic logic is_used_up = need_q != 0 && segment_q.length == 0;
        ends_packet_q <= ends_packet;
        length_q <= 32'(ends_packet ? need_q : length_t'(segment_q.length));
        if (is_used_up) read_unit(unit_q + 1'b1);
        step_q <= opens_q && interrupted ? Store : is_used_up ? NextSegment : Part;
      end
      Part:
      if (!part_valid_o) begin
        automatic tx_part_t part = packet_part();
        part_valid_o <= 1'b1;
        part_o <= part;
        opens_q <= 1'b0;
        need_q <= need_q - length_t'(length_q);
        sent_q <= sent_q + (QuantumLog2 + 1)'(length_q);
        step_q <= ends_packet_q ? Packet : Size;
        if (ends_packet_q) begin
          qp_q.psn <= part.notice.request.end_psn;
          qp_q.packets <= qp_q.packets + 1'b1;
          if (is_read(header_q.opcode)) qp_q.reads <= qp_q.reads + 1'b1;
          left_q <= left_q - 32'(mtu_q);
          finishes_wqe = last_q;
        end
      end

      Notify:
      if (!part_valid_o) begin
        part_valid_o <= 1'b1;
        part_o <= notice_part();
        step_q <= Store;
        if (notice_q == NoticeRequest || executing_q) begin
          // One bad frame does not stop an Ethernet queue.
          finishes_wqe = notice_q == NoticeRequest &&
              (status_q == COMPLETION_STATUS_SUCCESS || settings.transport == TransportEthernet);
          qp_q.halted <= !finishes_wqe;
          // An invalidation takes effect as it completes.
          qp_q.awaits_all <= reliable && header_q.opcode == SEND_OPCODE_INVALIDATE;
        end
      end
      Store:
      if (!executing_q && !pushed_q) step_q <= Idle;
      else if (!wake_valid_o) begin
        wake_valid_o <= 1'b1;
        wake_o <= slot_q;
        step_q <= Idle;
      end
      default: step_q <= Idle;
    endcase

    if (finishes_wqe) begin
      qp_q.index   <= qp_q.index + 1'b1;
      qp_q.packets <= '0;
      if (is_fresh_q) qp_q.fresh <= qp_q.fresh + 1'b1;
      position_q <= position_q + 1'b1;
      read_wqe(base_line_q + pitch_q);
      step_q <= pushed_q ? Store : Measure;
    end

    if (rst_i) begin
      step_q <= Idle;
      slot_q <= '0;
      line_wait_q <= '0;
      fetch_valid_o <= 1'b0;
      part_valid_o <= 1'b0;
      wake_valid_o <= 1'b0;
    end
  end

  ram #(.T(send_settings_t), .Depth(Slots)) u_settings (
      .clk_i, .write_i(update_i.valid), .write_address_i(update_i.slot),
      .write_data_i('{
          update_i.settings.state == StateRts, update_i.settings.transport,
          update_i.settings.privileged, update_i.settings.pd, update_i.settings.send_ring,
          update_i.settings.address, update_i.settings.remote_qp, update_i.settings.qkey,
          update_i.settings.mtu_log2, update_i.settings.requester_reads
      }),
      .read_address_i(address), .read_data_o(settings)
  );

  ram #(.T(producers_t), .Depth(Slots)) u_producers (
      .clk_i, .write_i(producers_i.valid), .write_address_i(producers_i.slot),
      .write_data_i(producers_i.value), .read_address_i(address), .read_data_o(producers)
  );

  ram #(.T(window_t), .Depth(Slots)) u_windows (
      .clk_i, .write_i(window_i.valid), .write_address_i(window_i.slot),
      .write_data_i(window_i.value), .read_address_i(address), .read_data_o(window)
  );

  ram #(.T(psn_t), .Depth(Slots)) u_psn_limits (
      .clk_i, .write_i(window_i.valid), .write_address_i(window_i.slot),
      .write_data_i(window_i.value.unacked + psn_t'(WindowPsns)), .read_address_i(address),
      .read_data_o(psn_limit)
  );

  ram #(.T(progress_t), .Depth(Slots)) u_progress (
      .clk_i, .write_i(progress_i.valid), .write_address_i(progress_i.slot),
      .write_data_i(progress_i.value), .read_address_i(address), .read_data_o(progress)
  );

  ram #(.T(logic), .Depth(Slots), .Latency(1)) u_throttles (
      .clk_i, .write_i(throttle_i.valid), .write_address_i(throttle_i.slot),
      .write_data_i(throttle_i.value), .read_address_i(slot_q), .read_data_o(throttled)
  );

  ram #(.T(send_context_t), .Depth(Slots), .Latency(1)) u_contexts (
      .clk_i, .write_i(starts_sender || step_q == Store),
      .write_address_i(starts_sender ? update_i.slot : slot_q), .write_data_i(stored),
      .read_address_i(address), .read_data_o(loaded)
  );

  handshake_check #(.T(tx_part_t)) u_part_check (
      .clk_i, .rst_i, .valid_i(part_valid_o), .ready_i(part_ready_i), .data_i(part_o)
  );
endmodule
