// SPDX-License-Identifier: MIT
//
// Runs `QueryPortCounters` and `QueryRdmaCounters` (§3.4), which cannot fail.

module counter_commands
  import abi_pkg::*;
  import control_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic        valid_i,
    input  command_t    command_i,
    output logic        done_o,
    output logic        read_valid_o,
    output counter_t    read_o,
    input  logic        read_done_i,
    input  logic [63:0] total_i,
    output logic        reply_valid_o,
    input  logic        reply_ready_i,
    output reply_word_t reply_o
);
  typedef enum logic [1:0] {
    Idle,
    Read,
    Reply,
    Done
  } step_e;

  step_e step_q;

  assign done_o = step_q == Done;
  assign read_valid_o = step_q == Read;
  assign reply_valid_o = step_q == Reply;

  always_ff @(posedge clk_i) begin
    unique case (step_q)
      Idle:
      if (valid_i) begin
        read_o <= command_i.opcode == OPCODE_QUERY_PORT_COUNTERS ? '0 : counter_t'(PortCounters);
        reply_o.index <= '0;
        step_q <= Read;
      end
      Read:
      if (read_done_i) begin
        reply_o.data <= total_i;
        step_q <= Reply;
      end
      Reply:
      if (reply_ready_i) begin
        read_o <= read_o + 1'b1;
        reply_o.index <= reply_o.index + 1'b1;
        step_q <= int'(read_o) inside {PortCounters - 1, Counters - 1} ? Done : Read;
      end
      Done: step_q <= Idle;
    endcase
    if (rst_i) step_q <= Idle;
  end
endmodule
