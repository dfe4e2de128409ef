// SPDX-License-Identifier: MIT
//
// The card, between the four streams of an UltraScale+ PCIe block and the two of a 100G MAC. All
// of it runs on one clock. Documentation/rtl.rst has the block diagram.

module scenic_core
  import abi_pkg::*;
  import nic_pkg::*;
(
    input  logic         clk_i,
    // The PCIe block's reset.
    input  logic         rst_i,
    // Never goes back, and may jump ahead.
    input  logic [39:0]  now_us_i,
    input  logic [47:0]  factory_mac_i,
    // Nothing happens until an input changes, so a simulation may stop the clock.
    output logic         idle_o,

    // The PCIe block (PG213): 512 bits, aligned to double words, without straddling.
    input  logic [511:0] cq_tdata_i,
    input  logic [15:0]  cq_tkeep_i,
    input  logic         cq_tlast_i,
    input  logic [182:0] cq_tuser_i,
    input  logic         cq_tvalid_i,
    output logic         cq_tready_o,
    output logic [511:0] cc_tdata_o,
    output logic [15:0]  cc_tkeep_o,
    output logic         cc_tlast_o,
    output logic [80:0]  cc_tuser_o,
    output logic         cc_tvalid_o,
    input  logic         cc_tready_i,
    output logic [511:0] rq_tdata_o,
    output logic [15:0]  rq_tkeep_o,
    output logic         rq_tlast_o,
    output logic [136:0] rq_tuser_o,
    output logic         rq_tvalid_o,
    input  logic         rq_tready_i,
    input  logic [5:0]   rq_seq_num0_i,
    input  logic         rq_seq_num_valid0_i,
    input  logic [5:0]   rq_seq_num1_i,
    input  logic         rq_seq_num_valid1_i,
    input  logic [511:0] rc_tdata_i,
    input  logic [15:0]  rc_tkeep_i,
    input  logic         rc_tlast_i,
    input  logic [160:0] rc_tuser_i,
    input  logic         rc_tvalid_i,
    output logic         rc_tready_o,
    input  logic [1:0]   max_payload_i,
    input  logic [2:0]   max_read_request_i,
    input  logic         extended_tags_i,
    input  logic         bus_master_i,
    input  logic         msix_enable_i,
    input  logic         msix_mask_i,
    input  logic         flr_i,
    output logic         flr_done_o,

    // The MAC. Frames have no FCS, and `tuser` marks a bad one in its last beat.
    output logic [511:0] tx_tdata_o,
    output logic [63:0]  tx_tkeep_o,
    output logic         tx_tlast_o,
    output logic         tx_tuser_o,
    output logic         tx_tvalid_o,
    input  logic         tx_tready_i,
    input  logic [511:0] rx_tdata_i,
    input  logic [63:0]  rx_tkeep_i,
    input  logic         rx_tlast_i,
    input  logic         rx_tuser_i,
    input  logic         rx_tvalid_i,
    input  logic         link_i,
    output logic         fec_o
);
  // Set during every reset (§2.2). The PCIe interface and the port then finish what is on their
  // streams and discard the rest, and all other parts are simply reset.
  logic clear;
  logic pcie_quiet, pcie_idle, port_idle, transport_idle, control_idle;
  logic hold, discard_tx, transport_drained, tx_drained, writes_drained;

  logic bar_valid, bar_ready, bar_data_valid;
  bar_access_t bar;
  logic [31:0] bar_data;
  logic [63:0] mailbox;

  logic [Readers-1:0] read_valid, read_ready, read_data_valid;
  dma_read_t read[Readers];
  dma_done_t read_done[Readers];
  dma_data_t read_data;
  logic write_valid, write_ready;
  dma_write_t write;
  logic [1:0] write_notify;
  logic rx_read;
  logic [$clog2(RxLines)-1:0] rx_read_line;
  line_t rx_read_data;

  logic [Clients-1:0] lookup_valid, lookup_ready, translation_valid;
  lookup_t lookup[Clients];
  translation_t translation;
  logic registration_valid, registration_done, registration_ok;
  registration_t registration;
  logic invalidation_valid, invalidation_done, invalidation_ok;
  invalidation_t invalidation;

  port_config_t port_config;
  gid_entry_t gids[Gids];
  vlan_update_t vlan_update;
  logic tx_frame_valid, tx_frame_ready, rx_packet_valid, rx_packet_ready;
  tx_frame_t tx_frame;
  tx_pointer_t tx_released;
  rx_packet_t rx_packet;
  rx_pointer_t rx_released;

  qp_update_t qp_update;
  qp_status_t qp_status;
  logic qp_failure_valid, qp_failure_ready, qp_doorbell_valid, qp_doorbell_ready;
  qp_failure_t qp_failure;
  qp_doorbell_t qp_doorbell;
  logic channel_valid;
  slot_t channel_slot;
  logic op_valid, op_ready;
  host_op_t op;

  // Two of a part's sources may add to the same counter in one cycle.
  counter_events_t port_events[2], transport_events[2];

  assign idle_o = pcie_idle && port_idle && transport_idle && control_idle;

  pcie_interface u_pcie (
      .*,
      .clear_i(clear), .idle_o(pcie_idle), .writes_drained_o(writes_drained), .mailbox_i(mailbox),
      .bar_valid_o(bar_valid), .bar_ready_i(bar_ready), .bar_o(bar),
      .bar_data_valid_i(bar_data_valid), .bar_data_i(bar_data),
      .read_valid_i(read_valid), .read_ready_o(read_ready), .read_i(read),
      .read_done_o(read_done), .read_data_valid_o(read_data_valid), .read_data_o(read_data),
      .write_valid_i(write_valid), .write_ready_o(write_ready), .write_i(write),
      .write_notify_o(write_notify),
      .rx_read_o(rx_read), .rx_read_line_o(rx_read_line), .rx_read_data_i(rx_read_data),
      .quiet_o(pcie_quiet)
  );

  ethernet_port u_port (
      .*,
      .clear_i(clear), .idle_o(port_idle), .tx_drained_o(tx_drained),
      .hold_i(hold), .discard_tx_i(discard_tx),
      .config_i(port_config), .gids_i(gids), .vlan_update_i(vlan_update),
      .payload_valid_i(read_data_valid[ReaderPayload]), .payload_i(read_data),
      .frame_valid_i(tx_frame_valid), .frame_ready_o(tx_frame_ready), .frame_i(tx_frame),
      .tx_released_o(tx_released),
      .packet_valid_o(rx_packet_valid), .packet_ready_i(rx_packet_ready), .packet_o(rx_packet),
      .rx_released_i(rx_released),
      .rx_read_i(rx_read), .rx_read_line_i(rx_read_line), .rx_read_data_o(rx_read_data),
      .events_o(port_events)
  );

  transport u_transport (
      .clk_i, .rst_i(clear), .now_us_i,
      .hold_i(hold), .drained_o(transport_drained), .idle_o(transport_idle),
      .update_i(qp_update), .status_o(qp_status),
      .failure_valid_i(qp_failure_valid), .failure_ready_o(qp_failure_ready),
      .failure_i(qp_failure),
      .doorbell_valid_i(qp_doorbell_valid), .doorbell_ready_o(qp_doorbell_ready),
      .doorbell_i(qp_doorbell),
      .gids_i(gids), .channel_valid_i(channel_valid), .channel_slot_i(channel_slot),
      .read_valid_o(read_valid[ReaderPayload:0]), .read_ready_i(read_ready[ReaderPayload:0]),
      .read_o(read[0:ReaderPayload]), .read_done_i(read_done[0:ReaderPayload]),
      .read_data_valid_i(read_data_valid[ReaderReceiveWqe:0]), .read_data_i(read_data),
      .lookup_valid_o(lookup_valid[ClientScatter:0]),
      .lookup_ready_i(lookup_ready[ClientScatter:0]), .lookup_o(lookup[0:ClientScatter]),
      .translation_valid_i(translation_valid[ClientScatter:0]), .translation_i(translation),
      .registration_valid_o(registration_valid), .registration_o(registration),
      .registration_done_i(registration_done), .registration_ok_i(registration_ok),
      .invalidation_valid_o(invalidation_valid), .invalidation_o(invalidation),
      .invalidation_done_i(invalidation_done), .invalidation_ok_i(invalidation_ok),
      .frame_valid_o(tx_frame_valid), .frame_ready_i(tx_frame_ready), .frame_o(tx_frame),
      .tx_released_i(tx_released),
      .packet_valid_i(rx_packet_valid), .packet_ready_o(rx_packet_ready), .packet_i(rx_packet),
      .rx_released_o(rx_released),
      .op_valid_o(op_valid), .op_ready_i(op_ready), .op_o(op),
      .notify_i(write_notify[NotifyTransport]),
      .events_o(transport_events)
  );
endmodule
