// SPDX-License-Identifier: MIT
//
// Follows the requests that have been sent: takes acknowledgements and READ responses, retires the
// requests in order, and has the requester go back after a loss (§9.2).

module completer
  import abi_pkg::*;
  import roce_pkg::*;
  import nic_pkg::*;
  import transport_pkg::*;
(
    input  logic            clk_i,
    input  logic            rst_i,
    input  time_t           now_us_i,
    input  logic            hold_i,
    input  qp_update_t      update_i,
    output psn_t            next_psn_o,
    input  logic            notice_valid_i,
    output logic            notice_ready_o,
    input  notice_t         notice_i,
    input  logic            packet_valid_i,
    output logic            packet_ready_o,
    input  rx_packet_t      packet_i,
    input  slot_t           slot_i,
    input  logic            failure_valid_i,
    output logic            failure_ready_o,
    input  qp_failure_t     failure_i,
    output logic            placement_valid_o,
    input  logic            placement_ready_i,
    output delivery_t       placement_o,
    output window_write_t   window_o,
    output logic            wake_valid_o,
    input  logic            wake_ready_i,
    output slot_t           wake_o,
    output counter_events_t events_o,
    output logic            drained_o,
    output logic            idle_o
);
  localparam int RequestBits = $clog2(WindowRequests);
  localparam int SinkBits = $clog2(ReadsInFlight);
  localparam logic [2:0] UnlimitedRnrRetries = 7;

  typedef struct packed {
    transport_e  transport;
    logic        privileged;
    logic [31:0] pd;
    ring_t       ring;
    logic [3:0]  mtu_log2;
    logic [4:0]  timeout;
    logic [2:0]  retries;
    logic [2:0]  rnr_retries;
  } settings_t;

  // PSNs stand in this order: `window.unacked`, `sent_psn`, `fresh_psn`.
  typedef struct packed {
    window_t     window;
    // What follows the latest notice. These go back with the requester.
    index_t      sent_index;
    psn_t        sent_psn;
    read_count_t sent_reads;
    // The first PSN that has never been sent.
    psn_t        fresh_psn;
    // The PSN after the latest packet that asked for an answer.
    psn_t        awaited_psn;
    // How the request at `sent_index` has failed, which counts once it is the oldest.
    logic [7:0]  status;
    logic        stopped;
    // It has gone back and seen no progress since. More signs of that loss are ignored.
    logic        rewound;
    logic [2:0]  retries;
    logic [2:0]  rnr_retries;
    logic        armed;
    timer_run_t  run;
  } context_t;

  typedef enum logic [4:0] {
    Idle,
    Load,
    Notice,
    Record,
    Settle,
    Failure,
    Flush,
    Timer,
    Response,
    Bound,
    Compare,
    Retire,
    Answer,
    Place,
    Retry,
    Fail,
    Finish,
    Store
  } step_e;

  step_e step_q, source_q, source;
  logic starts, ends, starts_sender, due_valid, timers_idle, can_offer;
  slot_t slot_q, address, due;
  settings_t settings;
  context_t loaded, qp_q, stored;
  index_t read_index_q;
  request_t request, oldest_q;
  sink_t sink;

  // The PSNs before `limit_q` are acknowledged. `answers_q` says that the packet then counts.
  psn_t limit_q, distance_q;
  // How many PSNs of the oldest request follow `limit_q`.
  psn_t lacking_q;
  logic answers_q, frees_q, settles_q, progressed_q, has_oldest_q, covered_q, caught_up_q, last_q;
  logic records, is_ack_q, fits_q;
  // The packet is ignored unless it answers one in flight.
  logic must_answer_q;
  // Where a READ response lies in its message, and where it must lie to be the last.
  logic [31:0] offset_q, last_offset_q;
  logic [63:0] target_q;
  logic [7:0] opcode, syndrome_q, status_q;

  // The timer starts anew, or does so if an answer is still awaited.
  logic arms_q, restarts_timer_q;
  timer_run_t due_run;

  // These count PSNs, and follow the context by a cycle.
  psn_t in_flight_q, ever_sent_q, awaited_q, begun_q, resent_q, beyond_q;

  // A notice always comes before the answer to its packet.
  assign source = notice_valid_i ? Notice : failure_valid_i ? Failure :
      due_valid && !hold_i && (source_q != Timer || !packet_valid_i) ? Timer :
      packet_valid_i ? Response : Idle;
  assign starts = step_q == Idle && source != Idle;
  assign ends = step_q == Store && !wake_valid_o;
  assign starts_sender = update_i.valid && update_i.start_sender;
  assign next_psn_o = loaded.fresh_psn;
  assign can_offer = !placement_valid_o;
  assign notice_ready_o = step_q == Notice && can_offer;
  assign failure_ready_o = step_q == Failure && can_offer;
  assign packet_ready_o = ends && source_q == Response;
  assign drained_o = step_q == Idle && !placement_valid_o && !wake_valid_o && !window_o.valid;
  assign idle_o = drained_o && timers_idle;

  assign opcode = packet_i.header.opcode;
  assign records = notice_ready_o && notice_i.kind == NoticeRequest &&
      settings.transport == TransportRc && notice_i.epoch == qp_q.window.epoch &&
      qp_q.status == COMPLETION_STATUS_SUCCESS && !qp_q.stopped;

  always_comb begin
    address = slot_q;
    if (step_q == Idle)
      case (source)
        Notice: address = notice_i.slot;
        Failure: address = failure_i.slot;
        Timer: address = due;
        Response: address = slot_i;
        default: address = update_i.slot;
      endcase
  end

  always_comb begin
    stored = qp_q;
    if (restarts_timer_q && awaited_q >= in_flight_q) stored.armed = 1'b0;
    if (arms_q || restarts_timer_q) stored.run += 1'b1;
    if (starts_sender) begin
      stored = '0;
      stored.window.index = index_t'(update_i.send_index);
      stored.window.first_psn = update_i.send_psn;
      stored.window.unacked = update_i.send_psn;
      stored.sent_index = index_t'(update_i.send_index);
      stored.sent_psn = update_i.send_psn;
      stored.fresh_psn = update_i.send_psn;
    end
  end

  always_ff @(posedge clk_i) begin
    if (step_q != Idle) begin
      in_flight_q <= qp_q.sent_psn - qp_q.window.unacked;
      ever_sent_q <= qp_q.fresh_psn - qp_q.window.unacked;
      awaited_q <= qp_q.awaited_psn + ~qp_q.window.unacked;
      begun_q <= qp_q.window.unacked - qp_q.window.first_psn;
      resent_q <= notice_i.request.end_psn - qp_q.sent_psn;
      beyond_q <= qp_q.fresh_psn - qp_q.sent_psn;
    end
  end

  function automatic delivery_t placement(work_kind_e kind);
    delivery_t value = '0;
    value.work.kind = kind;
    value.work.slot = slot_q;
    value.work.pd = settings.pd;
    return value;
  endfunction

  function automatic delivery_t completion(request_t ended, logic [31:0] sink_key);
    delivery_t value = placement(WorkSend);
    logic is_invalidation = ended.kind == COMPLETION_KIND_INVALIDATE;
    value.work.complete = 1'b1;
    value.work.signalled = ended.signalled;
    value.work.invalidate = ended.invalidate;
    value.work.entry.kind = ended.kind;
    value.work.entry.length = is_invalidation ? '0 : ended.length;
    value.work.entry.data = is_invalidation ? ended.length : sink_key;
    return value;
  endfunction

  function automatic delivery_t notice_placement();
    delivery_t value = completion(notice_i.request, '0);
    logic failed = notice_i.status != COMPLETION_STATUS_SUCCESS;
    value.work.invalidate = 1'b0;
    value.work.entry.status = notice_i.status;
    value.work.signalled |= failed;
    if (failed && settings.transport == TransportUd) value.work.fault = FaultStatus;
    if (notice_i.kind == NoticeRequest) return value;

    value = placement(notice_i.kind == NoticeFlush ? WorkFlush : WorkFail);
    if (notice_i.kind == NoticeFatal) value.work.fault = FaultFatal;
    if (notice_i.kind == NoticeResponse) begin
      value.work.fault = notice_i.status == COMPLETION_STATUS_REMOTE_ACCESS ? FaultAccess :
          FaultFatal;
      value.work.reply.acknowledge = 1'b1;
      value.work.reply.psn = notice_i.request.end_psn;
      value.work.reply.msn = notice_i.request.length[23:0];
    end
    return value;
  endfunction

  function automatic delivery_t response_placement();
    delivery_t value = last_q ? completion(oldest_q, sink.key) : placement(WorkSend);
    value.work.frees = 1'b1;
    value.work.next = packet_i.next;
    value.work.range = '{sink.key, target_q, 32'(packet_i.length)};
    value.target = sink.only ? TargetRange : packet_i.length == 0 ? TargetNone : TargetSendWqe;
    value.rights = LocalWrite;
    value.privileged = settings.privileged;
    value.ring = settings.ring;
    value.index = qp_q.window.index;
    value.source = packet_i.offset;
    value.length = packet_i.length;
    return value;
  endfunction

  // Retries wait up to four times the timeout, as IBTA lets them, for a slow peer's sake.
  function automatic wait_t duration();
    if (qp_q.window.rnr_wait) return '{1'b1, 6'(syndrome_q[4:0])};
    return '{1'b0, 6'(settings.timeout) + (qp_q.retries > 2 ? 6'd2 : 6'(qp_q.retries))};
  endfunction

  // The request after the oldest is read while that is looked at.
  task automatic compare_next();
    read_index_q <= read_index_q + 1'b1;
    step_q <= Compare;
  endtask

  always_ff @(posedge clk_i) begin
    // What this cycle does to the window.
    automatic logic acknowledges = 1'b0, retires = 1'b0, rewinds = 1'b0;

    events_o <= '0;
    window_o.valid <= starts_sender;
    if (starts_sender) {window_o.slot, window_o.value} <= {update_i.slot, stored.window};
    if (placement_ready_i) placement_valid_o <= 1'b0;
    if (wake_ready_i) wake_valid_o <= 1'b0;

    unique case (step_q)
      Idle: begin
        frees_q <= source == Response;
        {answers_q, must_answer_q, progressed_q, arms_q, restarts_timer_q} <= '0;
        if (starts) begin
          slot_q <= address;
          source_q <= source;
          step_q <= Load;
        end
      end
      Load: begin
        qp_q <= loaded;
        read_index_q <= loaded.window.index;
        limit_q <= packet_i.header.psn;
        syndrome_q <= opcode == RcReadMiddle ? SyndromeAck : packet_i.header.extension[0];
        is_ack_q <= opcode == RcAcknowledge && packet_i.header.extension[0][7:5] == 0;
        step_q <= source_q;
      end

      Notice:
      if (can_offer) begin
        automatic psn_t end_psn = notice_i.request.end_psn;
        automatic logic failed = notice_i.status != COMPLETION_STATUS_SUCCESS;
        automatic logic is_fresh = qp_q.sent_psn == qp_q.fresh_psn;
        // No answer is coming for the oldest request if it has failed, or has no packet.
        automatic logic settles = qp_q.window.index == qp_q.sent_index &&
            (failed || end_psn == qp_q.window.unacked);
        settles_q <= settles;
        limit_q <= qp_q.window.unacked;
        step_q <= Store;
        if (notice_i.kind != NoticeRequest || settings.transport != TransportRc) begin
          placement_valid_o <= 1'b1;
          placement_o <= notice_placement();
          // A datagram takes a PSN only if it leaves.
          if (notice_i.kind != NoticeRequest || failed) {qp_q.stopped, qp_q.armed} <= 2'b10;
          else if (settings.transport == TransportUd && !qp_q.stopped) qp_q.fresh_psn <= end_psn;
        end else if (records) begin
          if (failed) qp_q.status <= notice_i.status;
          else begin
            qp_q.sent_psn <= end_psn;
            qp_q.sent_index <= qp_q.sent_index + index_t'(notice_i.last);
            if (notice_i.request.kind == COMPLETION_KIND_READ)
              qp_q.sent_reads <= qp_q.sent_reads + 1'b1;
            if (is_fresh) qp_q.fresh_psn <= end_psn;
            if (notice_i.ack_request) begin
              qp_q.awaited_psn <= end_psn;
              if (!qp_q.armed) {qp_q.armed, arms_q} <= {2{settings.timeout != 0}};
            end
          end
          if (settles || !is_fresh) step_q <= Record;
        end
      end
      Record: begin
        if (qp_q.status == COMPLETION_STATUS_SUCCESS) begin
          if (resent_q >= beyond_q) qp_q.fresh_psn <= qp_q.sent_psn;
          events_o.rdma.retransmissions <= beyond_q != 0 && resent_q != 0;
        end
        step_q <= settles_q ? Settle : Store;
      end
      Settle: compare_next();
      Failure:
      if (can_offer) begin
        placement_valid_o <= 1'b1;
        placement_o <= placement(WorkFail);
        placement_o.work.fault <= failure_i.fatal ? FaultFatal : FaultNone;
        {qp_q.stopped, qp_q.armed} <= 2'b10;
        step_q <= Flush;
      end
      Flush:
      if (can_offer) begin
        placement_valid_o <= 1'b1;
        placement_o <= placement(WorkFlush);
        step_q <= Store;
      end
      Timer: begin
        step_q <= Store;
        if (qp_q.armed && qp_q.run == due_run) begin
          if (qp_q.window.rnr_wait) {qp_q.window.rnr_wait, qp_q.armed, qp_q.rewound} <= '0;
          else begin
            events_o.rdma.timeouts <= 1'b1;
            step_q <= Retry;
          end
        end
      end

      Response: begin
        distance_q <= limit_q - qp_q.window.unacked;
        if (is_ack_q) limit_q <= limit_q + 1'b1;
        step_q <= qp_q.stopped ? Finish : Bound;
      end
      Bound: begin
        compare_next();
        answers_q <= distance_q < in_flight_q;
        // An acknowledgement of a packet from before the rewind covers all that was sent since.
        if (distance_q >= in_flight_q) limit_q <= qp_q.sent_psn;
        must_answer_q <= opcode != RcAcknowledge || distance_q >= ever_sent_q;
      end
      Compare: begin
        // A request other than a READ ends within the window, and a limit lies at most a message
        // beyond that.
        automatic psn_t lacking = request.end_psn + ~limit_q;
        oldest_q <= request;
        lacking_q <= lacking;
        covered_q <= lacking[23:22] != 0;
        caught_up_q <= limit_q == qp_q.window.unacked;
        has_oldest_q <= qp_q.window.index != qp_q.sent_index;
        must_answer_q <= 1'b0;
        step_q <= must_answer_q && !answers_q ? Finish : Retire;
      end
      Retire: begin
        offset_q <= packet_bytes(begun_q, settings.mtu_log2);
        last_offset_q <= oldest_q.length - 32'(packet_i.length);
        last_q <= lacking_q == 0;
        status_q <= qp_q.status;
        if (has_oldest_q && oldest_q.kind == COMPLETION_KIND_READ) begin
          // Only its own responses acknowledge a READ. Anything later shows that one was lost.
          step_q <= !answers_q ? Finish : caught_up_q ? Answer : qp_q.rewound ? Finish : Retry;
        end else if (!has_oldest_q || !covered_q) begin
          acknowledges = !caught_up_q;
          qp_q.window.unacked <= limit_q;
          if (!has_oldest_q && qp_q.status != COMPLETION_STATUS_SUCCESS) step_q <= Fail;
          else step_q <= answers_q && !is_ack_q ? Answer : Finish;
        end else if (can_offer) begin
          acknowledges = oldest_q.end_psn != qp_q.window.unacked;
          retires = 1'b1;
          qp_q.window.unacked <= oldest_q.end_psn;
          placement_valid_o <= 1'b1;
          placement_o <= completion(oldest_q, '0);
          compare_next();
        end
      end
      Answer: begin
        limit_q <= limit_q + 1'b1;
        if (opcode inside {RcReadLast, RcReadOnly}) fits_q <= last_q && offset_q == last_offset_q;
        else fits_q <= !last_q && packet_i.length == mtu_bytes(settings.mtu_log2);
        target_q <= advance(sink.address, offset_q);
        status_q <= COMPLETION_STATUS_BAD_RESPONSE;
        step_q <= Fail;
        if (syndrome_q[7:5] == 0) begin
          if (is_ack_q) step_q <= Finish;
          else if (opcode != RcAtomicAcknowledge && has_oldest_q &&
                   oldest_q.kind == COMPLETION_KIND_READ)
            step_q <= Place;
        end else if (syndrome_q[7:5] == SyndromeRnr) begin
          events_o.rdma.rx_rnr_naks <= 1'b1;
          status_q <= COMPLETION_STATUS_RNR_RETRIES_EXCEEDED;
          if (settings.rnr_retries == UnlimitedRnrRetries ||
              qp_q.rnr_retries < settings.rnr_retries) begin
            rewinds = 1'b1;
            qp_q.rnr_retries <= qp_q.rnr_retries + 1'b1;
            qp_q.retries <= '0;
            {qp_q.window.rnr_wait, qp_q.armed, arms_q} <= '1;
            step_q <= Finish;
          end
        end else
          case (syndrome_q)
            SyndromeSequence: begin
              events_o.rdma.rx_sequence_naks <= 1'b1;
              step_q <= qp_q.rewound ? Finish : Retry;
            end
            SyndromeInvalid: status_q <= COMPLETION_STATUS_REMOTE_INVALID_REQUEST;
            SyndromeAccess: status_q <= COMPLETION_STATUS_REMOTE_ACCESS;
            SyndromeOperation: status_q <= COMPLETION_STATUS_REMOTE_OPERATION;
            default: ;
          endcase
      end
      Place:
      if (can_offer) begin
        placement_o <= response_placement();
        step_q <= Fail;
        if (fits_q) begin
          {acknowledges, retires} = {1'b1, last_q};
          qp_q.window.unacked <= limit_q;
          placement_valid_o <= 1'b1;
          {frees_q, answers_q} <= '0;
          if (last_q) compare_next();
          else step_q <= Finish;
        end
      end
      Retry: begin
        status_q <= COMPLETION_STATUS_RETRIES_EXCEEDED;
        step_q   <= Fail;
        if (qp_q.retries < settings.retries) begin
          rewinds = 1'b1;
          qp_q.retries <= qp_q.retries + 1'b1;
          qp_q.armed <= 1'b0;
          step_q <= Finish;
        end
      end
      Fail:
      if (can_offer) begin
        placement_valid_o <= 1'b1;
        placement_o <= placement(WorkSend);
        placement_o.work.fault <= FaultStatus;
        placement_o.work.entry.status <= status_q;
        {qp_q.stopped, qp_q.armed} <= 2'b10;
        step_q <= Finish;
      end

      Finish:
      if (can_offer || !frees_q) begin
        if (frees_q) begin
          placement_valid_o <= 1'b1;
          placement_o <= placement(WorkNothing);
          placement_o.work.frees <= 1'b1;
          placement_o.work.next <= packet_i.next;
        end
        step_q <= Store;
      end
      Store:
      if (ends) begin
        window_o <= '{1'b1, slot_q, qp_q.window};
        wake_valid_o <= progressed_q || source_q == Timer;
        wake_o <= slot_q;
        step_q <= Idle;
      end
      default: step_q <= Idle;
    endcase

    if (acknowledges) begin
      {qp_q.retries, qp_q.rnr_retries, qp_q.rewound} <= '0;
      {progressed_q, restarts_timer_q} <= '1;
    end
    if (retires) begin
      qp_q.window.index <= qp_q.window.index + 1'b1;
      qp_q.window.first_psn <= oldest_q.end_psn;
      if (oldest_q.kind == COMPLETION_KIND_READ) qp_q.window.reads <= qp_q.window.reads + 1'b1;
      progressed_q <= 1'b1;
    end
    if (rewinds) begin
      qp_q.window.epoch <= !qp_q.window.epoch;
      qp_q.sent_index <= qp_q.window.index;
      qp_q.sent_psn <= qp_q.window.unacked;
      qp_q.sent_reads <= qp_q.window.reads;
      qp_q.status <= COMPLETION_STATUS_SUCCESS;
      qp_q.rewound <= 1'b1;
      {progressed_q, restarts_timer_q} <= 2'b10;
    end

    if (rst_i) begin
      step_q <= Idle;
      slot_q <= '0;
      placement_valid_o <= 1'b0;
      wake_valid_o <= 1'b0;
      window_o.valid <= 1'b0;
      events_o <= '0;
    end
  end

  // A timer that goes on running is left alone.
  retry_timers u_timers (
      .clk_i, .rst_i, .now_us_i,
      .write_i(starts_sender || ends && (arms_q || restarts_timer_q || !qp_q.armed)),
      .slot_i(starts_sender ? update_i.slot : slot_q), .armed_i(stored.armed), .run_i(stored.run),
      .wait_i(duration()), .due_valid_o(due_valid), .due_ready_i(ends && source_q == Timer),
      .due_o(due), .due_run_o(due_run), .idle_o(timers_idle)
  );

  ram #(.T(settings_t), .Depth(Slots)) u_settings (
      .clk_i, .write_i(update_i.valid), .write_address_i(update_i.slot),
      .write_data_i('{
          update_i.settings.transport, update_i.settings.privileged, update_i.settings.pd,
          update_i.settings.send_ring, update_i.settings.mtu_log2, update_i.settings.timeout,
          update_i.settings.retries, update_i.settings.rnr_retries
      }),
      .read_address_i(address), .read_data_o(settings)
  );

  ram #(.T(context_t), .Depth(Slots), .Latency(1)) u_contexts (
      .clk_i, .write_i(starts_sender || step_q == Store),
      .write_address_i(starts_sender ? update_i.slot : slot_q), .write_data_i(stored),
      .read_address_i(address), .read_data_o(loaded)
  );

  ram #(.T(request_t), .Depth(Slots * WindowRequests)) u_requests (
      .clk_i, .write_i(records && notice_i.last),
      .write_address_i({slot_q, qp_q.sent_index[RequestBits-1:0]}), .write_data_i(notice_i.request),
      .read_address_i({slot_q, read_index_q[RequestBits-1:0]}), .read_data_o(request)
  );

  ram #(.T(sink_t), .Depth(Slots * ReadsInFlight)) u_sinks (
      .clk_i,
      .write_i(records && notice_i.status == COMPLETION_STATUS_SUCCESS &&
               notice_i.request.kind == COMPLETION_KIND_READ),
      .write_address_i({slot_q, qp_q.sent_reads[SinkBits-1:0]}), .write_data_i(notice_i.sink),
      .read_address_i({slot_q, qp_q.window.reads[SinkBits-1:0]}), .read_data_o(sink)
  );

  handshake_check #(.T(delivery_t)) u_placement_check (
      .clk_i, .rst_i, .valid_i(placement_valid_o), .ready_i(placement_ready_i),
      .data_i(placement_o)
  );
endmodule
