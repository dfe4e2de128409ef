// SPDX-License-Identifier: MIT
//
// All that lies between the transport and the MAC (§9.1, §10).
//
//   frame_i -> tx_planner -> tx_builder -> tx_queue -> tx_sender -> MAC
//                                                          | loopback
//   packet_o <- rx_store <- rx_checker <------------- rx_merge <- MAC

module ethernet_port
  import abi_pkg::*;
  import nic_pkg::*;
  import port_pkg::*;
(
    input  logic                       clk_i,
    input  logic                       rst_i,
    // Set during each reset of the card. A frame on the MAC's transmit stream then ends as bad.
    input  logic                       clear_i,
    output logic                       idle_o,
    // Every accepted frame has left, has been dropped, or is in the receive buffer.
    output logic                       tx_drained_o,
    // Looped frames do not wait for room in the receive buffer.
    input  logic                       hold_i,
    // Frames that have not begun are dropped.
    input  logic                       discard_tx_i,
    input  port_config_t               config_i,
    input  gid_entry_t                 gids_i[Gids],
    input  vlan_update_t               vlan_update_i,

    input  logic                       payload_valid_i,
    input  dma_data_t                  payload_i,
    input  logic                       frame_valid_i,
    output logic                       frame_ready_o,
    input  tx_frame_t                  frame_i,
    output tx_pointer_t                tx_released_o,

    output logic                       packet_valid_o,
    input  logic                       packet_ready_i,
    output rx_packet_t                 packet_o,
    input  rx_pointer_t                rx_released_i,
    input  logic                       rx_read_i,
    input  logic [$clog2(RxLines)-1:0] rx_read_line_i,
    output line_t                      rx_read_data_o,

    // From the transmit side, and from the receive side.
    output counter_events_t            events_o[2],

    output logic [511:0]               tx_tdata_o,
    output logic [63:0]                tx_tkeep_o,
    output logic                       tx_tlast_o,
    output logic                       tx_tuser_o,
    output logic                       tx_tvalid_o,
    input  logic                       tx_tready_i,
    input  logic [511:0]               rx_tdata_i,
    input  logic [63:0]                rx_tkeep_i,
    input  logic                       rx_tlast_i,
    input  logic                       rx_tuser_i,
    input  logic                       rx_tvalid_i,
    input  logic                       link_i,
    output logic                       fec_o
);
  logic clear, paused;

  logic plan_valid, plan_ready, room, started;
  tx_plan_t plan;
  logic built_beat_valid, built_summary_valid, built_patch_valid, queued_valid, queued_ready;
  tx_beat_t built_beat, queued_beat;
  tx_summary_t built_summary, queued_summary;
  logic [31:0] built_patch, queued_patch;
  logic queue_empty, sender_drained, sender_idle;

  logic loop_valid, loop_ready, merge_has_room, crowded;
  rx_beat_t loop_beat;

  logic merged_valid, checked_valid, checked_last, icrc_right;
  rx_beat_t merged_beat;
  line_index_t merged_line;
  line_t checked_data;
  rx_verdict_t verdict;
  logic [15:0] sum;
  logic merge_idle, checker_empty, loop_empty, store_idle;

  assign clear = clear_i || rst_i;
  assign fec_o = config_i.port.fec != FEC_OFF;
  assign tx_drained_o = frame_ready_o && queue_empty && sender_drained && loop_empty;
  assign idle_o = !frame_valid_i && tx_drained_o && sender_idle && !paused && merge_idle &&
      checker_empty && store_idle;

  tx_planner u_planner (
      .clk_i, .rst_i(clear), .gids_i, .mtu_i(length_t'(config_i.port.mtu)),
      .frame_valid_i, .frame_ready_o, .frame_i,
      .plan_valid_o(plan_valid), .plan_ready_i(plan_ready), .plan_o(plan)
  );

  tx_builder u_builder (
      .clk_i, .rst_i(clear), .payload_valid_i, .payload_i, .released_o(tx_released_o),
      .plan_valid_i(plan_valid), .plan_ready_o(plan_ready), .plan_i(plan),
      .room_i(room), .started_o(started), .beat_valid_o(built_beat_valid), .beat_o(built_beat),
      .summary_valid_o(built_summary_valid), .summary_o(built_summary),
      .patch_valid_o(built_patch_valid), .patch_o(built_patch)
  );

  tx_queue u_queue (
      .clk_i, .rst_i(clear), .room_o(room), .started_i(started),
      .beat_valid_i(built_beat_valid), .beat_i(built_beat),
      .summary_valid_i(built_summary_valid), .summary_i(built_summary),
      .patch_valid_i(built_patch_valid), .patch_i(built_patch),
      .valid_o(queued_valid), .ready_i(queued_ready), .summary_o(queued_summary),
      .beat_o(queued_beat), .patch_o(queued_patch), .empty_o(queue_empty)
  );

  tx_sender u_sender (
      .clk_i, .clear_i(clear), .enabled_i(config_i.port.flags.enabled),
      .loopback_i(config_i.port.flags.loopback), .link_i, .paused_i(paused),
      .discard_i(discard_tx_i),
      .valid_i(queued_valid), .ready_o(queued_ready), .summary_i(queued_summary),
      .beat_i(queued_beat), .patch_i(queued_patch),
      .tx_tdata_o, .tx_tkeep_o, .tx_tlast_o, .tx_tuser_o, .tx_tvalid_o, .tx_tready_i,
      .loop_allowed_i(merge_has_room && (hold_i || !crowded)),
      .loop_valid_o(loop_valid), .loop_ready_i(loop_ready), .loop_o(loop_beat),
      .events_o(events_o[0]), .drained_o(sender_drained), .idle_o(sender_idle)
  );

  pause_timer u_pause (
      .clk_i, .rst_i(clear), .obey_i(config_i.port.flags.obey_pause),
      .valid_i(checked_last && verdict.fate == FatePause), .quanta_i(verdict.quanta),
      .paused_o(paused)
  );

  rx_merge u_merge (
      .clk_i, .clear_i(clear), .rx_tdata_i, .rx_tkeep_i, .rx_tlast_i, .rx_tuser_i, .rx_tvalid_i,
      .loop_allowed_o(merge_has_room),
      .loop_valid_i(loop_valid), .loop_ready_o(loop_ready), .loop_i(loop_beat),
      .valid_o(merged_valid), .beat_o(merged_beat), .line_o(merged_line), .idle_o(merge_idle)
  );

  rx_checker u_checker (
      .clk_i, .rst_i(clear), .link_i, .config_i, .gids_i, .vlan_update_i,
      .valid_i(merged_valid), .beat_i(merged_beat), .line_i(merged_line),
      .valid_o(checked_valid), .data_o(checked_data), .last_o(checked_last), .verdict_o(verdict),
      .icrc_right_o(icrc_right), .sum_o(sum), .empty_o(checker_empty), .loop_empty_o(loop_empty)
  );

  rx_store u_store (
      .clk_i, .rst_i(clear), .valid_i(checked_valid), .data_i(checked_data), .last_i(checked_last),
      .verdict_i(verdict), .icrc_right_i(icrc_right), .sum_i(sum),
      .packet_valid_o, .packet_ready_i, .packet_o, .released_i(rx_released_i),
      .read_i(rx_read_i), .read_line_i(rx_read_line_i), .read_data_o(rx_read_data_o),
      .crowded_o(crowded), .events_o(events_o[1]), .idle_o(store_idle)
  );
endmodule
