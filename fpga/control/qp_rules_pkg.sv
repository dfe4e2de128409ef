// SPDX-License-Identifier: MIT
//
// What commands keep of a QP, and the rules for its context, attributes and moves (§8.1).

package qp_rules_pkg;
  import abi_pkg::*;
  import nic_pkg::*;
  import control_pkg::*;

  localparam int MinMtuLog2 = 8;
  localparam int MaxMtuLog2 = 12;

  typedef struct packed {
    logic        used;
    record_t     record;
    logic [31:0] first_send_index;
    logic [31:0] first_receive_index;
    // As they were set, for queries.
    access_t     access;
    logic [4:0]  requester_reads;
    logic [4:0]  responder_reads;
    qp_config_t  settings;
  } qp_t;

  function automatic logic is_ethernet_number(logic [23:0] number);
    return 32'(number) >= FIRST_ETHERNET_QP;
  endfunction

  function automatic logic is_qp_number(logic [23:0] number);
    return 32'(number) inside {
      [GSI_QP : FirstEthernetSlot - 1], [FIRST_ETHERNET_QP : FIRST_ETHERNET_QP + EthernetQps - 1]
    };
  endfunction

  function automatic slot_t slot_of(logic [23:0] number);
    return slot_t'(number) + (is_ethernet_number(number) ? slot_t'(FirstEthernetSlot) : '0);
  endfunction

  // Checks what a context says by itself, without its rings and the objects that it names.
  function automatic logic is_context(create_qp_t body, logic [23:0] number, logic receives);
    logic ethernet = is_ethernet_number(number);
    logic type_fits = ethernet ? body.qp_type == QP_TYPE_ETHERNET && body.flags.privileged :
        body.qp_type == QP_TYPE_UD || body.qp_type == QP_TYPE_RC && 32'(number) != GSI_QP;
    return type_fits && body.reserved == 0 && body.hint == 0 && body.priority_ == 0 &&
        body.flags.reserved == 0 && !body.flags.srq && !body.flags.no_multicast_echo &&
        (ethernet && receives ? body.buffer_size >= MIN_BUFFER_SIZE : body.buffer_size == 0);
  endfunction

  function automatic logic is_work_ring(ring_descriptor_t ring, logic [7:0] qp_type, logic sends);
    int depth_log2 =
        qp_type == QP_TYPE_ETHERNET ? $clog2(CORE.ethernet_depth) : $clog2(CORE.work_depth);
    // A datagram's header and address vector take more than one block.
    int stride_log2 = $clog2(BLOCK_SIZE) + int'(sends && qp_type == QP_TYPE_UD);
    return is_ring(ring, depth_log2, stride_log2, $clog2(MAX_STRIDE));
  endfunction

  function automatic ring_t ring_of(ring_descriptor_t ring);
    return '{page_t'(ring.first_page), ring.depth_log2[4:0], ring.stride_log2[3:0]};
  endfunction

  // The QP without its attributes, as it is in RESET.
  function automatic qp_t in_reset(qp_t qp);
    qp.access = '0;
    qp.requester_reads = '0;
    qp.responder_reads = '0;
    qp.settings = '{
        state: StateReset,
        transport: qp.settings.transport,
        privileged: qp.settings.privileged,
        pd: qp.settings.pd,
        has_send_ring: qp.settings.has_send_ring,
        has_receive_ring: qp.settings.has_receive_ring,
        send_ring: qp.settings.send_ring,
        receive_ring: qp.settings.receive_ring,
        send_cq: qp.settings.send_cq,
        receive_cq: qp.settings.receive_cq,
        buffer_size: qp.settings.buffer_size,
        mtu_log2: 4'(MaxMtuLog2),
        requester_reads: 1,
        default: '0
    };
    return qp;
  endfunction

  function automatic qp_t created(create_qp_t body, logic sends, logic receives);
    qp_t qp = '0;
    qp.used = 1'b1;
    qp.record = record_t'(body.doorbell);
    qp.first_send_index = body.send_ring.first_index;
    qp.first_receive_index = body.receive_ring.first_index;
    qp.settings.transport = body.qp_type == QP_TYPE_RC ? TransportRc :
        body.qp_type == QP_TYPE_UD ? TransportUd : TransportEthernet;
    qp.settings.privileged = body.flags.privileged;
    qp.settings.pd = body.pd;
    qp.settings.has_send_ring = sends;
    qp.settings.has_receive_ring = receives;
    qp.settings.send_ring = ring_of(body.send_ring);
    qp.settings.receive_ring = ring_of(body.receive_ring);
    qp.settings.send_cq = cq_t'(body.send_cq);
    qp.settings.receive_cq = cq_t'(body.receive_cq);
    qp.settings.buffer_size = body.buffer_size;
    qp = in_reset(qp);
    if (body.qp_type == QP_TYPE_ETHERNET) qp.settings.state = StateRts;
    return qp;
  endfunction

  // The logarithm of an MTU, or zero for a number that is none.
  function automatic logic [3:0] mtu_log2(logic [15:0] mtu);
    for (int i = MinMtuLog2; i <= MaxMtuLog2; i++) begin
      if (mtu == 16'd1 << i) return 4'(i);
    end
    return '0;
  endfunction

  // Checks the attributes that the mask names.
  function automatic logic are_attributes(modify_qp_t body);
    qp_attributes_t given = body.attributes;
    qp_mask_t wrong = '1;
    wrong.state = given.state > QP_STATE_ERR || given.state == QP_STATE_SQD;
    wrong.address = given.address.source_index >= 8'(Gids) || given.address.priority_ > 7 ||
        given.address.flow_label[31:20] != 0;
    wrong.remote_qp = given.remote_qp[31:24] != 0;
    wrong.send_psn = given.send_psn[31:24] != 0;
    wrong.receive_psn = given.receive_psn[31:24] != 0;
    wrong.qkey = 1'b0;
    wrong.access = (given.access & ACCESS_RESERVED) != 0;
    wrong.mtu = mtu_log2(given.mtu) == 0;
    wrong.timeout = given.timeout > 31;
    wrong.retries = given.retries > 7;
    wrong.rnr_retries = given.rnr_retries > 7;
    wrong.rnr_timer = given.rnr_timer > 31;
    wrong.requester_reads = given.requester_reads > 8'(ReadsInFlight);
    wrong.responder_reads = given.responder_reads > 8'(ReadsInFlight);
    return (body.mask & wrong) == 0 && body.reserved == 0;
  endfunction

  // The QP with the attributes that the mask names, but for the state and the PSNs.
  function automatic qp_t modified(qp_t qp, modify_qp_t body);
    qp_attributes_t given = body.attributes;
    if (body.mask.address) qp.settings.address = given.address;
    if (body.mask.remote_qp) qp.settings.remote_qp = given.remote_qp[23:0];
    if (body.mask.qkey) qp.settings.qkey = given.qkey;
    if (body.mask.access) begin
      qp.access = given.access & ~ACCESS_RESERVED;
      qp.settings.remote_write = given.access.remote_write;
      qp.settings.remote_read = given.access.remote_read;
    end
    if (body.mask.mtu) qp.settings.mtu_log2 = mtu_log2(given.mtu);
    if (body.mask.timeout) qp.settings.timeout = given.timeout[4:0];
    if (body.mask.retries) qp.settings.retries = given.retries[2:0];
    if (body.mask.rnr_retries) qp.settings.rnr_retries = given.rnr_retries[2:0];
    if (body.mask.rnr_timer) qp.settings.rnr_timer = given.rnr_timer[4:0];
    if (body.mask.requester_reads) begin
      qp.requester_reads = given.requester_reads[4:0];
      qp.settings.requester_reads = qp.requester_reads == 0 ? 1 : qp.requester_reads;
    end
    if (body.mask.responder_reads) qp.responder_reads = given.responder_reads[4:0];
    return qp;
  endfunction

  // The first four states have the same codes in the interface and in `state_e`.
  function automatic logic [7:0] state_of(state_e state, qp_status_t status);
    return status.failed ? QP_STATE_ERR : status.send_failed ? QP_STATE_SQE : 8'(state);
  endfunction

  function automatic logic is_move(transport_e transport, logic [7:0] from, logic [7:0] to,
                                   qp_mask_t mask);
    logic sets_receiver = mask.receive_psn || mask.mtu;
    if (transport == TransportEthernet) return to == QP_STATE_ERR;
    case (to)
      QP_STATE_RESET, QP_STATE_ERR: return 1'b1;
      QP_STATE_INIT: return from inside {QP_STATE_RESET, QP_STATE_INIT};
      QP_STATE_RTR: return from == QP_STATE_INIT;
      QP_STATE_RTS:
      return !sets_receiver &&
          (from == QP_STATE_RTR || from inside {QP_STATE_RTS, QP_STATE_SQE} && !mask.send_psn);
      default: return 1'b0;
    endcase
  endfunction

  function automatic qp_attributes_t attributes_of(qp_t qp, qp_status_t status);
    return '{
        address: qp.settings.address,
        remote_qp: 32'(qp.settings.remote_qp),
        send_psn: 32'(status.send_psn),
        receive_psn: 32'(status.receive_psn),
        qkey: qp.settings.qkey,
        access: qp.access,
        mtu: 16'd1 << qp.settings.mtu_log2,
        state: state_of(qp.settings.state, status),
        timeout: 8'(qp.settings.timeout),
        retries: 8'(qp.settings.retries),
        rnr_retries: 8'(qp.settings.rnr_retries),
        rnr_timer: 8'(qp.settings.rnr_timer),
        requester_reads: 8'(qp.requester_reads),
        responder_reads: 8'(qp.responder_reads),
        default: '0
    };
  endfunction
endpackage
