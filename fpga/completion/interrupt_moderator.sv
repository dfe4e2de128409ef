// SPDX-License-Identifier: MIT
//
// Sends each EQ's interrupt after its entries, as soon as its interval allows (§6.1).

module interrupt_moderator
  import nic_pkg::*;
  import completion_pkg::*;
(
    input  logic           clk_i,
    input  logic           rst_i,
    input  time_t          now_us_i,
    // A pulse for a command that has been taken.
    input  logic           command_valid_i,
    input  queue_command_t command_i,
    // An entry is on its way, and no later interrupt can overtake it.
    input  logic           written_i,
    input  eq_t            written_eq_i,
    output logic           interrupt_valid_o,
    input  logic           interrupt_ready_i,
    output eq_t            interrupt_vector_o,
    output logic           idle_o
);
  typedef enum logic [2:0] {
    Idle,
    Load,
    Measure,
    Compare,
    Decide
  } step_e;

  eq_t vectors[Eqs];
  logic [15:0] intervals[Eqs];
  time_t sent_at[Eqs];

  step_e step_q;
  eq_t eq_q, chosen;
  // `unchecked_q` marks the EQs whose interrupt may have become due.
  logic [Eqs-1:0] owed_q, has_sent_q, unchecked_q, grant;
  logic [15:0] interval_q;
  time_t sent_at_q, elapsed_q, deadline_q;
  logic start, lasted_q, wait_q, due, timer_idle;

  assign start = step_q == Idle && unchecked_q != 0 && !interrupt_valid_o;
  assign idle_o = step_q == Idle && unchecked_q == 0 && !interrupt_valid_o && timer_idle;

  always_ff @(posedge clk_i) begin
    if (interrupt_ready_i) interrupt_valid_o <= 1'b0;
    wait_q <= 1'b0;

    unique case (step_q)
      Idle:
      if (start) begin
        eq_q <= chosen;
        unchecked_q <= unchecked_q & ~grant;
        step_q <= Load;
      end
      Load: begin
        sent_at_q <= sent_at[eq_q];
        interval_q <= intervals[eq_q];
        step_q <= Measure;
      end
      Measure: begin
        elapsed_q <= now_us_i - sent_at_q;
        deadline_q <= sent_at_q + time_t'(interval_q);
        step_q <= Compare;
      end
      Compare: begin
        lasted_q <= has_lasted(elapsed_q, interval_q);
        step_q   <= Decide;
      end
      Decide: begin
        if (owed_q[eq_q] && (!has_sent_q[eq_q] || lasted_q)) begin
          interrupt_valid_o <= 1'b1;
          interrupt_vector_o <= vectors[eq_q];
          sent_at[eq_q] <= now_us_i;
          has_sent_q[eq_q] <= 1'b1;
          owed_q[eq_q] <= 1'b0;
        end else wait_q <= owed_q[eq_q];
        step_q <= Idle;
      end
      default: ;
    endcase

    if (due) unchecked_q <= owed_q;
    if (written_i) begin
      owed_q[written_eq_i] <= 1'b1;
      unchecked_q[written_eq_i] <= 1'b1;
    end
    if (command_valid_i) begin
      if (command_i.action inside {ActionCreateEq, ActionModerateEq}) begin
        intervals[command_i.eq]   <= command_i.interval_us;
        unchecked_q[command_i.eq] <= 1'b1;
      end
      if (command_i.action == ActionCreateEq) begin
        vectors[command_i.eq] <= command_i.msix_vector;
        has_sent_q[command_i.eq] <= 1'b0;
      end
      if (command_i.action == ActionDestroyEq) owed_q[command_i.eq] <= 1'b0;
    end

    if (rst_i) begin
      step_q <= Idle;
      {owed_q, unchecked_q, wait_q, interrupt_valid_o} <= '0;
    end
  end

  arbiter #(.Inputs(Eqs)) u_arbiter (
      .clk_i, .rst_i, .request_i(unchecked_q), .grant_o(grant), .index_o(chosen),
      .taken_i(start)
  );

  earliest_deadline u_timer (
      .clk_i, .rst_i, .now_us_i, .clear_i(due), .valid_i(wait_q), .deadline_i(deadline_q),
      .passed_o(due), .idle_o(timer_idle)
  );

  handshake_check #(.T(eq_t)) u_interrupt_check (
      .clk_i, .rst_i, .valid_i(interrupt_valid_o), .ready_i(interrupt_ready_i),
      .data_i(interrupt_vector_o)
  );
endmodule
