// SPDX-License-Identifier: MIT
//
// Fetches a command's body. It keeps the start in a register, and can replay all of it as a stream
// of words.

module mailbox_reader
  import nic_pkg::*;
  import control_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic [63:0] mailbox_i,
    // Stays set until the pulse of `done_o`.
    input  logic        fetch_i,
    input  logic [9:0]  length_i,
    output logic        done_o,
    output logic        error_o,
    output body_t       body_o,
    input  logic        replay_i,
    output body_word_t  word_o,
    output logic        read_valid_o,
    input  logic        read_ready_i,
    output dma_read_t   read_o,
    input  dma_done_t   read_done_i,
    input  logic        read_data_valid_i,
    input  dma_data_t   read_data_i
);
  typedef enum logic [2:0] {
    Idle,
    Request,
    Await,
    Copy,
    Done
  } step_e;

  typedef struct packed {
    logic       valid;
    logic       last;
    logic [6:0] index;
  } position_t;

  step_e step_q;
  dma_done_t read_done_q;
  // The word that is being read, and those of the two cycles before.
  position_t position, position1_q, position2_q;
  logic streaming_q;
  logic [6:0] index_q, last_index_q;
  line_t line;

  assign position = '{streaming_q, index_q == last_index_q, index_q};
  assign done_o = step_q == Done;
  assign read_valid_o = step_q == Request;

  always_ff @(posedge clk_i) begin
    read_done_q <= read_done_i;
    position1_q <= position;
    position2_q <= position1_q;
    word_o.valid <= 1'b0;
    if (position2_q.valid) word_o <= {position2_q, line[32*position2_q.index[3:0]+:32]};
    if (streaming_q) begin
      index_q <= index_q + 1'b1;
      streaming_q <= !position.last;
    end
    if (replay_i || read_done_q.valid && !read_done_q.error && step_q == Await) begin
      index_q <= '0;
      streaming_q <= 1'b1;
    end

    unique case (step_q)
      Idle:
      if (fetch_i) begin
        read_o <= '{mailbox_i, 13'(length_i), '0};
        last_index_q <= 7'((length_i - 10'd1) >> 2);
        step_q <= Request;
      end
      Request: if (read_ready_i) step_q <= Await;
      Await:
      if (read_done_q.valid) begin
        error_o <= read_done_q.error;
        step_q  <= read_done_q.error ? Done : Copy;
      end
      Copy:
      if (word_o.valid) begin
        for (int i = 0; i < $bits(body_t) / 32; i++) begin
          if (word_o.index == 7'(i)) body_o[32*i+:32] <= word_o.data;
        end
        if (word_o.last) step_q <= Done;
      end
      Done: step_q <= Idle;
      default: ;
    endcase

    if (rst_i) begin
      step_q <= Idle;
      {streaming_q, position1_q.valid, position2_q.valid, word_o.valid} <= '0;
    end
  end

  dma_buffer #(.Lines(8)) u_buffer (
      .clk_i, .write_i(read_data_valid_i), .data_i(read_data_i),
      .read_i(streaming_q), .read_line_i(index_q[6:4]), .read_data_o(line)
  );

  handshake_check #(.T(dma_read_t)) u_read_check (
      .clk_i, .rst_i, .valid_i(read_valid_o), .ready_i(read_ready_i), .data_i(read_o)
  );
endmodule
