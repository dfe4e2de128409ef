// SPDX-License-Identifier: MIT
//
// Moves the QPs of failed CQs to ERR (§6.2). After a CQ has failed it looks at every slot, one in
// each cycle, and after a QP's update at that one. It holds the transport only once it finds a QP.

module cq_failure_search
  import nic_pkg::*;
  import completion_pkg::*;
(
    input  logic       clk_i,
    input  logic       rst_i,
    input  cq_health_t health_i,
    input  qp_update_t update_i,
    output logic       wanted_o,
    // Stays set until the pulse of `done_o`, and no command runs meanwhile.
    input  logic       search_i,
    output logic       done_o,
    output logic       drain_o,
    input  logic       drained_i,
    output logic       failure_valid_o,
    input  logic       failure_ready_i,
    output slot_t      failure_o
);
  // For the send queue and the receive queue. Those of a QP in RESET do not count as using a CQ.
  typedef struct packed {
    logic [1:0] uses;
    cq_t [1:0]  cqs;
  } queues_t;

  typedef enum logic [2:0] {
    Idle,
    Scan,
    Drain,
    Fail,
    Flush,
    Done
  } step_e;

  step_e step_q;
  logic any_failed_q, updated_q, more_q, found;
  slot_t updated_slot_q, next_q, last_q;
  // Stage 2 has a slot's queues, and stage 4 knows whether their CQs have failed.
  logic [4:1] valid_q;
  slot_t [4:1] slots_q;
  logic [1:0] uses3_q, uses4_q, failed;
  queues_t updated, queues;

  assign updated = '{
          uses: {update_i.settings.has_receive_ring, update_i.settings.has_send_ring} &
          {2{update_i.settings.state != StateReset && step_q == Idle}},
          cqs: {update_i.settings.receive_cq, update_i.settings.send_cq}
      };
  assign found = valid_q[4] && (uses4_q & failed) != 0;
  assign wanted_o = any_failed_q || updated_q || health_i.valid && health_i.failed;
  assign done_o = step_q == Done;
  assign drain_o = step_q inside {Drain, Flush};
  assign failure_valid_o = step_q == Fail;

  always_ff @(posedge clk_i) begin
    valid_q <= '0;

    unique case (step_q)
      Idle:
      if (search_i) begin
        next_q <= any_failed_q ? '0 : updated_slot_q;
        last_q <= any_failed_q ? slot_t'(Slots - 1) : updated_slot_q;
        more_q <= 1'b1;
        {any_failed_q, updated_q} <= '0;
        step_q <= Scan;
      end
      Scan:
      if (found) begin
        failure_o <= slots_q[4];
        step_q <= Drain;
      end else begin
        valid_q <= {valid_q[3:1], more_q};
        slots_q <= {slots_q[3:1], next_q};
        {uses4_q, uses3_q} <= {uses3_q, queues.uses};
        if (next_q == last_q) more_q <= 1'b0;
        else next_q <= next_q + 1'b1;
        if (!more_q && valid_q == 0) step_q <= Done;
      end
      Drain: if (drained_i) step_q <= Fail;
      Fail: if (failure_ready_i) step_q <= Flush;
      Flush:
      if (drained_i) begin
        next_q <= failure_o;
        more_q <= 1'b1;
        step_q <= Scan;
      end
      Done: step_q <= Idle;
      default: ;
    endcase

    if (health_i.valid && health_i.failed) any_failed_q <= 1'b1;
    if (update_i.valid && updated.uses != 0) begin
      updated_q <= 1'b1;
      updated_slot_q <= update_i.slot;
    end
    if (rst_i) begin
      step_q <= Idle;
      {any_failed_q, updated_q, valid_q} <= '0;
    end else assert (step_q == Idle || !update_i.valid);
  end

  // A QP that is moved to ERR is left out until its next update.
  ram #(.T(queues_t), .Depth(Slots)) u_queues (
      .clk_i, .write_i(update_i.valid || failure_valid_o),
      .write_address_i(failure_valid_o ? failure_o : update_i.slot), .write_data_i(updated),
      .read_address_i(next_q), .read_data_o(queues)
  );

  for (genvar i = 0; i < 2; i++) begin : gen_queue
    ram #(.T(logic), .Depth(Cqs)) u_failed (
        .clk_i, .write_i(health_i.valid), .write_address_i(health_i.cq),
        .write_data_i(health_i.failed), .read_address_i(queues.cqs[i]), .read_data_o(failed[i])
    );
  end
endmodule
