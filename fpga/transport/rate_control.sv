// SPDX-License-Identifier: MIT
//
// DCQCN's reaction point (§12.3). A QP that has had a CNP is *limited* until it is back at the
// link's speed. It then has a token bucket, and is throttled while that is in debt.
//
// The limited QPs are visited in turn, at most once in each microsecond. A visit catches up with
// the time since the last one, so the rates hold however many there are.

module rate_control
  import nic_pkg::*;
  import transport_pkg::*;
(
    input  logic            clk_i,
    input  logic            rst_i,
    input  time_t           now_us_i,
    input  logic            hold_i,
    input  qp_update_t      update_i,
    input  dcqcn_config_t   dcqcn_i,
    input  logic            cnp_valid_i,
    output logic            cnp_ready_o,
    input  slot_t           cnp_i,
    input  logic            charge_valid_i,
    output logic            charge_ready_o,
    input  charge_t         charge_i,
    // Holds back the QP's requests and READ responses.
    output flag_write_t     throttle_o,
    // Tells the requester and the response sender that a QP may go on.
    output logic [1:0]      wake_valid_o,
    input  logic [1:0]      wake_ready_i,
    output slot_t           wake_o,
    output logic            drained_o,
    output logic            idle_o
);
  // Mbit/s, which is also bits in a microsecond.
  typedef logic [16:0] rate_t;
  typedef logic [23:0] stamp_t;

  localparam rate_t LineRate = 100_000;
  localparam logic [16:0] AlphaOne = 1 << 16;
  // A bucket holds the credit of 2^this microseconds, which covers the fetch of a WQE.
  localparam int BurstLog2 = 1;
  // A visit makes up for no more microseconds, and no more periods of a timer, than these.
  localparam logic [12:0] MostElapsed = '1;
  localparam logic [4:0] MostPeriods = 16;

  typedef struct packed {
    logic               limited;
    rate_t              rate;
    logic [17:0]        target;
    logic [16:0]        alpha;
    // Since the last CNP.
    logic [7:0]         steps;
    // Since each last had its effect.
    logic [17:0]        alpha_us;
    logic [17:0]        timer_us;
    logic [31:0]        bytes;
    stamp_t             visited;
    // A CNP has come since then, so that time does not count for the two timers.
    logic               notified;
    // In bits.
    logic signed [31:0] credit;
  } context_t;

  typedef enum logic [4:0] {
    Idle,
    Load,
    Charge,
    // A CNP.
    Notified,
    MultiplyRate,
    MultiplyAlpha,
    CutRate,
    RaiseAlpha,
    // A visit.
    Visit,
    Elapse,
    Cap,
    Refill,
    Expire,
    ChooseRise,
    RaiseTarget,
    CapTarget,
    RaiseRate,
    Compare,
    Clamp,
    Store
  } step_e;

  step_e step_q, task_q, next_task;
  slot_t slot_q, address, listed;
  context_t loaded, qp_q;
  // What a charge adds to the QP's bytes, or what a step takes from them.
  logic [31:0] bytes_q;
  stamp_t now, elapsed_q, rested_q;
  logic [16:0] factors_q[2];
  logic [33:0] product_q;
  rate_t rise_q;
  logic [4:0] periods_q;
  logic decays_q, timed_out_q, counted_out_q, rises_q, was_throttled_q, throttled, stores;
  // The time has moved since a visit found nothing to catch up with.
  logic due_q;
  // The algorithm has changed, and the visits set each QP free. CNPs have no effect meanwhile.
  logic releasing_q;
  logic charge_is_next_q;
  logic listed_valid, list_idle, relist_valid_q, relist_ready, unused_ready, restart;

  assign now = stamp_t'(now_us_i);
  assign restart = update_i.valid && update_i.restart;
  assign throttled = qp_q.limited && qp_q.credit[31];
  assign stores = step_q == Store && wake_valid_o == 0 && !relist_valid_q;

  // Visits take turns with the other work, and CNPs with charges, so that none starves.
  always_comb begin
    automatic logic can_visit = listed_valid && !hold_i && (due_q || releasing_q);
    if (can_visit && task_q != Visit) next_task = Visit;
    else if (cnp_valid_i && !(charge_is_next_q && charge_valid_i)) next_task = Notified;
    else if (charge_valid_i) next_task = Charge;
    else next_task = can_visit ? Visit : Idle;
  end

  assign address = next_task == Visit ? listed : next_task == Notified ? cnp_i : charge_i.slot;
  assign cnp_ready_o = step_q == Load && task_q == Notified;
  assign charge_ready_o = step_q == Load && task_q == Charge;
  assign drained_o = step_q == Idle && wake_valid_o == 0 && !relist_valid_q && !throttle_o.valid;
  assign idle_o = drained_o && !releasing_q && (list_idle || listed_valid && !due_q);

  always_ff @(posedge clk_i) begin
    due_q <= rested_q != now;
    product_q <= 34'(factors_q[0]) * 34'(factors_q[1]);
    wake_valid_o <= wake_valid_o & ~wake_ready_i;
    if (relist_ready) relist_valid_q <= 1'b0;
    throttle_o <= restart ? '{1'b1, update_i.slot, 1'b0} : '{stores, slot_q, throttled};
    if (drained_o && list_idle) releasing_q <= 1'b0;
    if (dcqcn_i.restart) releasing_q <= 1'b1;

    if (step_q inside {Refill, Compare}) begin
      decays_q <= qp_q.alpha_us >= 18'(dcqcn_i.alpha_us);
      timed_out_q <= qp_q.timer_us >= 18'(dcqcn_i.timer_us);
      counted_out_q <= qp_q.bytes >= 32'(dcqcn_i.bytes);
    end

    // One adder raises alpha and lets it decay.
    if (step_q == RaiseAlpha || step_q == RaiseTarget && decays_q)
      qp_q.alpha <= qp_q.alpha + (product_q[26:10] ^ {17{task_q == Visit}}) + 17'(task_q == Visit);

    unique case (step_q)
      Idle:
      if (next_task != Idle) begin
        slot_q <= address;
        task_q <= next_task;
        if (next_task != Visit) charge_is_next_q <= next_task == Notified;
        step_q <= Load;
      end
      Load: begin
        qp_q <= loaded;
        was_throttled_q <= loaded.limited && loaded.credit[31];
        bytes_q <= task_q == Charge ? 32'(charge_i.bytes) : -32'(dcqcn_i.bytes);
        step_q <= task_q;
      end

      Charge: begin
        qp_q.credit <= qp_q.credit - (bytes_q << 3);
        qp_q.bytes <= qp_q.bytes + bytes_q;
        step_q <= qp_q.limited ? Store : Idle;
      end

      Notified: begin
        if (!qp_q.limited) begin
          qp_q.limited <= 1'b1;
          qp_q.rate <= LineRate;
          qp_q.alpha <= AlphaOne;
          qp_q.visited <= now;
          qp_q.credit <= '0;
        end
        qp_q.notified <= qp_q.limited;
        {qp_q.steps, qp_q.alpha_us, qp_q.timer_us, qp_q.bytes} <= '0;
        step_q <= dcqcn_i.enabled && !releasing_q ? MultiplyRate : Idle;
      end
      MultiplyRate: begin
        factors_q <= '{qp_q.rate, qp_q.alpha};
        step_q <= MultiplyAlpha;
      end
      MultiplyAlpha: begin
        factors_q <= '{17'(dcqcn_i.gain), AlphaOne - qp_q.alpha};
        step_q <= CutRate;
      end
      CutRate: begin
        qp_q.target <= 18'(qp_q.rate);
        qp_q.rate <= qp_q.rate - product_q[33:17];
        step_q <= RaiseAlpha;
      end
      RaiseAlpha: step_q <= Clamp;

      Visit: begin
        elapsed_q <= now - qp_q.visited;
        qp_q.visited <= now;
        periods_q <= '0;
        if (releasing_q) qp_q.limited <= 1'b0;
        step_q <= qp_q.limited && !releasing_q ? Elapse : Store;
      end
      Elapse: begin
        factors_q <= '{qp_q.rate, 17'(|elapsed_q[23:13] ? MostElapsed : elapsed_q[12:0])};
        // Those behind it in the list were visited later still.
        if (elapsed_q == 0) rested_q <= qp_q.visited;
        step_q <= Cap;
      end
      Cap: begin
        automatic logic signed [31:0] most = 32'(qp_q.rate) << BurstLog2;
        if (qp_q.credit > most) qp_q.credit <= most;
        qp_q.notified <= 1'b0;
        if (!qp_q.notified) begin
          qp_q.alpha_us <= qp_q.alpha_us + 18'(factors_q[1]);
          qp_q.timer_us <= qp_q.timer_us + 18'(factors_q[1]);
        end
        step_q <= Refill;
      end
      Refill: begin
        qp_q.credit <= qp_q.credit + product_q[31:0];
        step_q <= Expire;
      end
      Expire: begin
        factors_q <= '{17'(dcqcn_i.gain), qp_q.alpha};
        periods_q <= periods_q + 1'b1;
        rises_q <= timed_out_q || counted_out_q;
        if (decays_q) qp_q.alpha_us <= qp_q.alpha_us - 18'(dcqcn_i.alpha_us);
        if (timed_out_q) qp_q.timer_us <= qp_q.timer_us - 18'(dcqcn_i.timer_us);
        else if (counted_out_q) qp_q.bytes <= qp_q.bytes + bytes_q;
        step_q <= decays_q || timed_out_q || counted_out_q ? ChooseRise : Clamp;
        if (periods_q == MostPeriods) begin
          {qp_q.alpha_us, qp_q.timer_us, qp_q.bytes} <= '0;
          step_q <= Clamp;
        end
      end
      ChooseRise: begin
        rise_q <= qp_q.steps < 8'(dcqcn_i.fast_steps) ? '0 :
            qp_q.steps < {dcqcn_i.fast_steps, 1'b0} ? dcqcn_i.additive_mbps : dcqcn_i.hyper_mbps;
        if (rises_q && qp_q.steps != '1) qp_q.steps <= qp_q.steps + 1'b1;
        step_q <= RaiseTarget;
      end
      RaiseTarget: begin
        if (rises_q) qp_q.target <= qp_q.target + 18'(rise_q);
        step_q <= rises_q ? CapTarget : Compare;
      end
      CapTarget: begin
        if (qp_q.target > 18'(LineRate)) qp_q.target <= 18'(LineRate);
        step_q <= RaiseRate;
      end
      RaiseRate: begin
        qp_q.rate <= rate_t'((18'(qp_q.rate) + qp_q.target + 18'd1) >> 1);
        step_q <= Compare;
      end
      Compare: step_q <= Expire;

      Clamp: begin
        if (qp_q.rate < dcqcn_i.min_rate_mbps) qp_q.rate <= dcqcn_i.min_rate_mbps;
        qp_q.limited <= qp_q.rate != LineRate;
        step_q <= Store;
      end
      Store:
      if (stores) begin
        wake_valid_o <= {2{was_throttled_q && !throttled}};
        relist_valid_q <= qp_q.limited && task_q != Charge;
        wake_o <= slot_q;
        step_q <= Idle;
      end
      default: step_q <= Idle;
    endcase

    if (rst_i) begin
      step_q <= Idle;
      task_q <= Visit;
      wake_valid_o <= '0;
      relist_valid_q <= 1'b0;
      throttle_o.valid <= 1'b0;
      releasing_q <= 1'b0;
    end
  end

  qp_scheduler #(.Inputs(2)) u_limited (
      .clk_i, .rst_i, .waiting_i('0),
      .wake_valid_i({1'b0, relist_valid_q}),
      .wake_ready_o({unused_ready, relist_ready}), .wake_i('{wake_o, '0}),
      .next_valid_o(listed_valid), .next_ready_i(step_q == Load && task_q == Visit),
      .next_o(listed), .idle_o(list_idle)
  );

  ram #(.T(context_t), .Depth(Slots), .Latency(1)) u_contexts (
      .clk_i, .write_i(restart || step_q == Store),
      .write_address_i(restart ? update_i.slot : slot_q), .write_data_i(restart ? '0 : qp_q),
      .read_address_i(address), .read_data_o(loaded)
  );
endmodule
