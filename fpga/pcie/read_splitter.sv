// SPDX-License-Identifier: MIT
//
// Cuts the readers' requests into TLPs, one in three cycles, and serves the readers in turn by TLP.
// A request stays with its reader until its last piece, so only its progress is kept here.

module read_splitter
  import nic_pkg::*;
  import pcie_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_i,
    // Forgets the requests of all readers but `ReaderFlush`.
    input  logic        discard_i,
    output logic        empty_o,
    output logic        idle_o,
    input  logic [2:0]  max_read_request_i,

    input  readers_t    read_valid_i,
    output readers_t    read_ready_o,
    input  dma_read_t   read_i[AllReaders],

    // The first allows for a piece from the cycle after its pulse, and the second a cycle later.
    input  readers_t    has_tag_i,
    input  logic        has_room_i,
    output logic        piece_valid_o,
    output read_piece_t piece_o
);
  localparam readers_t Flusher = readers_t'(1) << ReaderFlush;

  typedef enum logic [1:0] {
    Choose,
    Load,
    Cut
  } step_e;

  step_e step_q;
  readers_t reader_q, begun_q;
  logic [$clog2(AllReaders)-1:0] index_q;
  // Where the next piece of a request that has begun starts.
  logic [11:7] resume_q[AllReaders];
  byte_range_t rest_q;
  logic [15:0] displacement_q;
  page_offset_t mask_q;

  readers_t eligible, chosen;
  logic [$clog2(AllReaders)-1:0] chosen_index;
  logic abandons, cuts, is_last;

  assign eligible = read_valid_i & has_tag_i & (discard_i ? Flusher : '1);
  assign abandons = discard_i && !reader_q[ReaderFlush];
  assign cuts = step_q == Cut && has_room_i && !abandons;
  assign is_last = (rest_q.first | mask_q) == (rest_q.last | mask_q);
  assign read_ready_o = cuts && is_last ? reader_q : '0;
  assign empty_o = step_q == Choose && !piece_valid_o;
  assign idle_o = empty_o && eligible == '0;

  arbiter #(.Inputs(AllReaders)) u_arbiter (
      .clk_i, .rst_i, .request_i(eligible), .grant_o(chosen), .index_o(chosen_index),
      .taken_i(step_q == Choose && eligible != '0)
  );

  always_ff @(posedge clk_i) begin
    mask_q <= size_mask(max_read_request_i);
    piece_valid_o <= cuts;

    unique case (step_q)
      Choose:
      if (eligible != '0) begin
        reader_q <= chosen;
        index_q <= chosen_index;
        step_q <= Load;
      end

      Load: begin
        automatic dma_read_t read = read_i[index_q];
        rest_q.page <= read.address[63:12];
        rest_q.first <= begun_q[index_q] ? {resume_q[index_q], 7'b0} : read.address[11:0];
        rest_q.last <= read.address[11:0] + read.length[11:0] - 1'b1;
        displacement_q <= read.offset - 16'(read.address[11:0]);
        // The piece before may have taken the reader's last tag.
        step_q <= has_tag_i[index_q] && !abandons ? Cut : Choose;
        if (!rst_i && !abandons) begin
          assert (read.length != 0 && 14'(read.address[11:0]) + 14'(read.length) <= 4096)
          else $error("a read is empty or leaves its page");
        end
      end

      default: begin
        if (cuts) begin
          piece_o <= '{
              reader: reader_q, ends_read: is_last, bytes: rest_q, displacement: displacement_q
          };
          if (!is_last) piece_o.bytes.last <= rest_q.first | mask_q;
          begun_q[index_q] <= !is_last;
          resume_q[index_q] <= (rest_q.first[11:7] | mask_q[11:7]) + 1'b1;
        end
        if (cuts || abandons) step_q <= Choose;
      end
    endcase

    // A flushing read has only one piece.
    if (rst_i || discard_i) begun_q <= '0;
    if (rst_i) begin
      step_q <= Choose;
      piece_valid_o <= 1'b0;
    end
  end

  for (genvar i = 0; i < AllReaders; i++) begin : gen_check
    handshake_check #(.T(dma_read_t)) u_check (
        .clk_i, .rst_i(rst_i || discard_i && i != ReaderFlush), .valid_i(read_valid_i[i]),
        .ready_i(read_ready_o[i]), .data_i(read_i[i])
    );
  end
endmodule
