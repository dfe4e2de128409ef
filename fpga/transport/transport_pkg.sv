// SPDX-License-Identifier: MIT
//
// The types that pass between the transport's engines.

package transport_pkg;
  import abi_pkg::*;
  import nic_pkg::*;

  // An RC QP begins a packet only while fewer PSNs and requests than these are unacknowledged.
  localparam int WindowPsns = 128;
  localparam int WindowRequests = 128;

  // The low bits of a ring's index, which are enough to compare two.
  typedef logic [15:0] index_t;
  // Counts READs. It wraps, and its low bits choose a place among those in flight.
  typedef logic [$clog2(ReadsInFlight):0] read_count_t;

  // An MTU is from 2^8 to 2^12, so the low three bits of its logarithm tell which.
  function automatic length_t mtu_bytes(logic [3:0] mtu_log2);
    return 14'd256 << mtu_log2[2:0];
  endfunction

  function automatic logic [31:0] packet_bytes(psn_t packets, logic [3:0] mtu_log2);
    return {packets, 8'b0} << mtu_log2[2:0];
  endfunction

  // A message takes as many PSNs as the sum of these, which is too slow for the same cycle.
  typedef struct packed {
    psn_t whole;
    logic rest;
  } packet_count_t;

  function automatic packet_count_t packet_count(logic [31:0] length, logic [3:0] mtu_log2);
    logic [11:0] mask = {~(4'hf << mtu_log2[2:0]), 8'hff};
    return '{length[31:8] >> mtu_log2[2:0], length == 0 || |(length[11:0] & mask)};
  endfunction

  // One chain of 64 carries would be too slow, so the upper parts are summed both ways.
  function automatic logic [63:0] advance(logic [63:0] address, logic [31:0] bytes);
    logic [16:0] low = 17'(address[15:0]) + 17'(bytes[15:0]);
    logic [16:0] plain = 17'(address[31:16]) + 17'(bytes[31:16]);
    logic [16:0] carried = 17'({18'({address[31:16], 1'b1}) + 18'({bytes[31:16], 1'b1})} >> 1);
    logic [16:0] middle = low[16] ? carried : plain;
    return {middle[16] ? address[63:32] + 32'd1 : address[63:32], middle[15:0], low[15:0]};
  endfunction

  // The longest message is a power of two, so this takes no carry chain.
  function automatic logic exceeds_message(logic [36:0] length);
    localparam int Bit = $clog2(MAX_MESSAGE);
    return |length[36:Bit+1] || length[Bit] && |length[Bit-1:0];
  endfunction

  function automatic logic [12:0] left_in_page(logic [11:0] offset);
    return 13'h1000 - 13'(offset);
  endfunction

  // ---- Parts of a QP's context. One engine writes each, and its readers keep copies. ----

  typedef struct packed {
    index_t send;
    index_t receive;
    // A doorbell had an impossible value (§5.2).
    logic   impossible;
  } producers_t;

  // How far the completer has come. The requester goes back to it when `epoch` changes.
  typedef struct packed {
    logic        epoch;
    logic        rnr_wait;
    // The oldest request that is not acknowledged, and its first PSN.
    index_t      index;
    psn_t        first_psn;
    psn_t        unacked;
    read_count_t reads;
  } window_t;

  // The oldest requests that have not completed, and the failures as in `qp_status_t`.
  typedef struct packed {
    logic   failed;
    logic   send_failed;
    index_t send;
    index_t receive;
  } progress_t;

  typedef struct packed {
    logic       valid;
    slot_t      slot;
    producers_t value;
  } producers_write_t;

  typedef struct packed {
    logic    valid;
    slot_t   slot;
    window_t value;
  } window_write_t;

  typedef struct packed {
    logic      valid;
    slot_t     slot;
    progress_t value;
  } progress_write_t;

  // Sets or clears one bit of a QP.
  typedef struct packed {
    logic  valid;
    slot_t slot;
    logic  value;
  } flag_write_t;

  // How long a QP's timer runs.
  typedef struct packed {
    logic       rnr;
    // An RNR NAK's timer, or else the exponent of a timeout.
    logic [5:0] code;
  } wait_t;

  // Counts the starts of a QP's timer, so that the end of an earlier run can be told apart.
  typedef logic [3:0] timer_run_t;

  // ---- Sending ----

  // Of a long entry, these lines hold the header and as many segments as most WQEs have.
  localparam int HeadLines = 2;

  // Consecutive send WQEs that are fetched together.
  typedef struct packed {
    slot_t      slot;
    index_t     index;
    logic [6:0] count;
    // It has only the first `HeadLines` of each.
    logic       heads;
  } batch_t;

  // A WQE that has come through the push window.
  typedef struct packed {
    logic         valid;
    slot_t        slot;
    index_t       index;
    send_header_t header;
    segment_t     segment;
  } pushed_t;

  // A frame that counts against its QP's rate.
  typedef struct packed {
    slot_t   slot;
    length_t bytes;
  } charge_t;

  // What it takes to complete a request.
  typedef struct packed {
    // The PSN after its last. In a notice of another packet, the PSN after that packet.
    psn_t        end_psn;
    logic [7:0]  kind;
    logic        signalled;
    logic        invalidate;
    // For a local invalidation, the key. In a notice of a READ response, the MSN.
    logic [31:0] length;
  } request_t;

  // A READ's first segment. If that is its only one, its responses need no WQE. Otherwise the
  // address is zero.
  typedef struct packed {
    logic        only;
    logic [31:0] key;
    logic [63:0] address;
  } sink_t;

  typedef enum logic [2:0] {
    NoticeNone,
    // A request's packet, a request without one, or a request that has failed.
    NoticeRequest,
    // A READ response. The completer gets it only if it has failed.
    NoticeResponse,
    // The QP cannot go on, and no completion can say so.
    NoticeFatal,
    // The requester has stopped, and all that it began has passed.
    NoticeFlush
  } notice_kind_e;

  // It travels with a packet, and reaches the completer once the payload has been read. The
  // completer believes no acknowledgement beyond the latest, so no request completes while the
  // card may still read its memory.
  typedef struct packed {
    notice_kind_e kind;
    slot_t        slot;
    logic         epoch;
    logic         last;
    logic         ack_request;
    logic [7:0]   status;
    request_t     request;
    sink_t        sink;
  } notice_t;

  // A range of memory that is part of a packet. A packet without payload is one empty part.
  typedef struct packed {
    logic       first;
    logic       last;
    // These four count in the first part. DCQCN paces an RC QP's requests and READ responses.
    logic       has_frame;
    logic       paced;
    tx_packet_t packet;
    notice_t    notice;
    lookup_t    lookup;
    length_t    length;
  } tx_part_t;

  // ---- Receiving ----

  // What the responder asks to have sent.
  typedef struct packed {
    // Forgets the READs that wait.
    logic        clear;
    logic        acknowledge;
    logic        read;
    logic        duplicate;
    logic [7:0]  syndrome;
    psn_t        psn;
    psn_t        end_psn;
    logic [23:0] msn;
  } reply_t;

  typedef struct packed {
    logic [31:0] key;
    logic [63:0] address;
    logic [31:0] length;
  } range_t;

  typedef enum logic [2:0] {
    // Only frees the receive buffer.
    WorkNothing,
    // A peer's request on an RC QP.
    WorkRequest,
    WorkDatagram,
    WorkFrame,
    // A response to a request of ours, or that request's end.
    WorkSend,
    // Fails the QP with `fault`, or without an event if there is none.
    WorkFail,
    // Flushes the queues that have stopped.
    WorkFlush
  } work_kind_e;

  typedef enum logic [2:0] {
    FaultNone,
    FaultInvalid,
    FaultAccess,
    FaultFatal,
    // The oldest send or receive fails with a status.
    FaultStatus
  } fault_e;

  // A step for the commit stage. The engines before that stage change nothing that software sees.
  typedef struct packed {
    work_kind_e  kind;
    slot_t       slot;
    fault_e      fault;
    logic        established;
    // A peer's message ends here, which `reply.msn` already counts.
    logic        ends_message;
    // Ends the oldest send or receive. The commit stage fills in the QP and the index.
    logic        complete;
    logic        signalled;
    cqe_t        entry;
    // Invalidates the key in `entry.data` first.
    logic        invalidate;
    logic [31:0] pd;
    reply_t      reply;
    // The memory to write, or to check for a READ. With a WQE, `address` is an offset in that.
    range_t      range;
    // Frees the receive buffer up to `next`.
    logic        frees;
    rx_pointer_t next;
  } work_t;

  typedef enum logic [1:0] {
    TargetNone,
    TargetRange,
    TargetReceiveWqe,
    TargetSendWqe
  } target_e;

  // A step whose payload has yet to be placed.
  typedef struct packed {
    work_t      work;
    target_e    target;
    rights_e    rights;
    logic       privileged;
    // The WQE.
    ring_t      ring;
    index_t     index;
    // The payload, which is in the receive buffer unless it is zeros.
    logic       zeros;
    rx_offset_t source;
    length_t    length;
  } delivery_t;

  // The part of a step's payload that goes to one page. The last ends the step.
  typedef struct packed {
    work_t       work;
    logic        last;
    // A failed lookup is a peer's access violation, and not a local protection error.
    logic        remote;
    logic        zeros;
    rx_offset_t  source;
    logic [12:0] length;
  } rx_part_t;

  // What follows from a step once its writes are on their way.
  typedef struct packed {
    // Something has gone to the host since the last outcome, so an `OpNotify` follows.
    logic        awaits_writes;
    slot_t       slot;
    logic        progressed;
    progress_t   progress;
    reply_t      reply;
    range_t      range;
    logic        frees;
    rx_pointer_t next;
  } outcome_t;
endpackage
