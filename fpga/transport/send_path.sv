// SPDX-License-Identifier: MIT
//
// The transport's way out: from a QP that has work to the frames in the transmit buffer.

module send_path
  import nic_pkg::*;
  import transport_pkg::*;
(
    input  logic             clk_i,
    input  logic             rst_i,
    input  time_t            now_us_i,
    input  logic             hold_i,
    output logic             drained_o,
    output logic             idle_o,
    input  qp_update_t       update_i,
    input  gid_entry_t       gids_i[Gids],
    input  dcqcn_config_t    dcqcn_i,
    input  producers_write_t producers_i,
    input  pushed_t          pushed_i,
    output logic             release_push_o,
    input  window_write_t    window_i,
    input  progress_write_t  progress_i,
    input  logic [2:0]       wake_valid_i,
    output logic [2:0]       wake_ready_o,
    input  slot_t            wake_i[3],
    input  logic             reply_valid_i,
    output logic             reply_ready_o,
    input  outcome_t         reply_i,
    // A QP has received a CNP, or a packet with a mark.
    input  logic             cnp_valid_i,
    output logic             cnp_ready_o,
    input  logic             marked_valid_i,
    output logic             marked_ready_o,
    input  slot_t            congested_i,
    output logic             cnp_sent_o,
    output logic             notice_valid_o,
    input  logic             notice_ready_i,
    output notice_t          notice_o,
    input  logic             fence_i,
    output logic             fencing_o,
    output logic             frame_valid_o,
    input  logic             frame_ready_i,
    output tx_frame_t        frame_o,
    input  tx_pointer_t      released_i,
    output logic             registration_valid_o,
    output registration_t    registration_o,
    input  logic             registration_done_i,
    input  logic             registration_ok_i,

    // Place 0 is for WQEs, and place 1 for payload.
    output logic [1:0]       lookup_valid_o,
    input  logic [1:0]       lookup_ready_i,
    output lookup_t          lookup_o[2],
    input  logic [1:0]       translation_valid_i,
    input  translation_t     translation_i,
    output logic [1:0]       read_valid_o,
    input  logic [1:0]       read_ready_i,
    output dma_read_t        read_o[2],
    input  dma_done_t        read_done_i[2],
    input  logic             wqe_data_valid_i,
    input  dma_data_t        read_data_i
);
  logic again_valid, again_ready, next_valid, next_ready;
  slot_t again, next;
  flag_write_t waiting;
  logic fetch_valid, fetch_ready, batch_valid, batch_ready, batch_error, line_read;
  lookup_t fetch_lookup;
  logic [6:0] fetch_lines;
  logic [10:0] fetch_stride;
  batch_t fetch, batch;
  logic [5:0] line;
  line_t line_data;
  logic [1:0] part_valid, part_ready;
  tx_part_t part[2];
  logic charge_valid, charge_ready;
  charge_t charge;
  flag_write_t throttle;
  logic [1:0] resume_valid, resume_ready;
  slot_t resume;
  logic rates_drained, rates_idle;
  logic scheduler_idle, requester_idle, fetch_empty, responses_drained, responses_idle, gather_idle;

  assign drained_o = requester_idle && fetch_empty && responses_drained && gather_idle &&
      rates_drained;
  assign idle_o = drained_o && scheduler_idle && responses_idle && rates_idle;

  qp_scheduler #(.Inputs(5), .HasWaiting(1)) u_scheduler (
      .clk_i, .rst_i, .wake_valid_i({resume_valid[0], again_valid, wake_valid_i}),
      .wake_ready_o({resume_ready[0], again_ready, wake_ready_o}),
      .wake_i('{wake_i[0], wake_i[1], wake_i[2], again, resume}), .waiting_i(waiting),
      .next_valid_o(next_valid), .next_ready_i(next_ready), .next_o(next), .idle_o(scheduler_idle)
  );

  requester u_requester (
      .*,
      .throttle_i(throttle), .next_valid_i(next_valid), .next_ready_o(next_ready), .next_i(next),
      .wake_valid_o(again_valid), .wake_ready_i(again_ready), .wake_o(again), .waiting_o(waiting),
      .fetch_valid_o(fetch_valid), .fetch_ready_i(fetch_ready), .fetch_lookup_o(fetch_lookup),
      .fetch_lines_o(fetch_lines), .fetch_stride_o(fetch_stride), .fetch_o(fetch),
      .batch_valid_i(batch_valid), .batch_ready_o(batch_ready), .batch_i(batch),
      .batch_error_i(batch_error), .line_read_o(line_read), .line_o(line), .line_i(line_data),
      .part_valid_o(part_valid[0]), .part_ready_i(part_ready[0]), .part_o(part[0]),
      .idle_o(requester_idle)
  );

  wqe_fetch #(.T(batch_t)) u_fetch (
      .clk_i, .rst_i, .in_valid_i(fetch_valid), .in_ready_o(fetch_ready),
      .in_lookup_i(fetch_lookup), .in_lines_i(fetch_lines), .in_stride_i(fetch_stride),
      .in_i(fetch),
      .out_valid_o(batch_valid), .out_ready_i(batch_ready), .out_o(batch),
      .out_error_o(batch_error), .line_read_i(line_read), .line_i(line), .line_o(line_data),
      .empty_o(fetch_empty),
      .lookup_valid_o(lookup_valid_o[0]), .lookup_ready_i(lookup_ready_i[0]),
      .lookup_o(lookup_o[0]), .translation_valid_i(translation_valid_i[0]), .translation_i,
      .read_valid_o(read_valid_o[0]), .read_ready_i(read_ready_i[0]), .read_o(read_o[0]),
      .read_done_i(read_done_i[0]), .read_data_valid_i(wqe_data_valid_i), .read_data_i
  );

  response_sender u_responses (
      .*,
      .throttle_i(throttle), .marked_i(congested_i),
      .wake_valid_i(resume_valid[1]), .wake_ready_o(resume_ready[1]), .wake_i(resume),
      .outcome_valid_i(reply_valid_i), .outcome_ready_o(reply_ready_o), .outcome_i(reply_i),
      .part_valid_o(part_valid[1]), .part_ready_i(part_ready[1]), .part_o(part[1]),
      .drained_o(responses_drained), .idle_o(responses_idle)
  );

  rate_control u_rates (
      .*,
      .cnp_i(congested_i),
      .charge_valid_i(charge_valid), .charge_ready_o(charge_ready), .charge_i(charge),
      .throttle_o(throttle), .wake_valid_o(resume_valid), .wake_ready_i(resume_ready),
      .wake_o(resume), .drained_o(rates_drained), .idle_o(rates_idle)
  );

  gather u_gather (
      .*,
      .dcqcn_i(dcqcn_i.enabled),
      .charge_valid_o(charge_valid), .charge_ready_i(charge_ready), .charge_o(charge),
      .part_valid_i(part_valid), .part_ready_o(part_ready), .part_i(part), .idle_o(gather_idle),
      .lookup_valid_o(lookup_valid_o[1]), .lookup_ready_i(lookup_ready_i[1]),
      .lookup_o(lookup_o[1]), .translation_valid_i(translation_valid_i[1]),
      .read_valid_o(read_valid_o[1]), .read_ready_i(read_ready_i[1]), .read_o(read_o[1]),
      .read_done_i(read_done_i[1])
  );
endmodule
