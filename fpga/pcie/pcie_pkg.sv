// SPDX-License-Identifier: MIT
//
// The descriptors of the UltraScale+ PCIe block (PG213), and the types that pass between the parts
// of the PCIe interface.

package pcie_pkg;
  import nic_pkg::*;

  // ---- The block's descriptors, each at the start of a TLP's first beat ----

  localparam logic [3:0] TypeMemoryRead = 4'b0000;
  localparam logic [3:0] TypeMemoryWrite = 4'b0001;
  localparam logic [3:0] TypeFetchAdd = 4'b0100;
  localparam logic [3:0] TypeSwap = 4'b0101;
  localparam logic [3:0] TypeCompareSwap = 4'b0110;
  localparam logic [3:0] TypeLockedRead = 4'b0111;
  // This type and all higher ones.
  localparam logic [3:0] TypeMessage = 4'b1100;

  localparam logic [2:0] CplSuccess = 3'b000;
  localparam logic [2:0] CplUnsupported = 3'b001;
  localparam logic [2:0] CplAbort = 3'b100;

  localparam logic [3:0] RcNoError = 4'b0000;
  localparam logic [3:0] RcUnknownTag = 4'b0110;

  typedef struct packed {
    logic        reserved_127;
    logic [2:0]  attributes;
    logic [2:0]  traffic_class;
    logic [5:0]  aperture;
    logic [2:0]  bar;
    logic [7:0]  target_function;
    logic [7:0]  tag;
    logic [15:0] requester;
    logic        reserved_79;
    logic [3:0]  request_type;
    logic [10:0] dwords;
    logic [63:2] address;
    logic [1:0]  address_type;
  } cq_descriptor_t;

  typedef struct packed {
    logic        force_ecrc;
    logic [2:0]  attributes;
    logic [2:0]  traffic_class;
    logic        own_completer_id;
    logic [7:0]  bus;
    logic [7:0]  target_function;
    logic [7:0]  tag;
    logic [15:0] requester;
    logic        reserved_47;
    logic        poisoned;
    logic [2:0]  status;
    logic [10:0] dwords;
    logic [1:0]  reserved_30;
    logic        locked;
    logic [12:0] byte_count;
    logic [5:0]  reserved_10;
    logic [1:0]  address_type;
    logic        reserved_7;
    logic [6:0]  lower_address;
  } cc_descriptor_t;

  typedef struct packed {
    // With zeros, the block fills in the requester's ID, and the order is strict.
    logic [23:0] options;
    logic [7:0]  tag;
    logic [15:0] requester;
    logic        poisoned;
    logic [3:0]  request_type;
    logic [10:0] dwords;
    logic [63:2] address;
    logic [1:0]  address_type;
  } rq_descriptor_t;

  typedef struct packed {
    logic [23:0] completer_and_attributes;
    logic [7:0]  tag;
    logic [15:0] requester;
    logic        reserved_47;
    logic        poisoned;
    logic [2:0]  status;
    logic [10:0] dwords;
    logic        reserved_31;
    // The block expects no more for this tag.
    logic        request_completed;
    logic        locked;
    logic [12:0] byte_count;
    logic [3:0]  error_code;
    logic [11:0] lower_address;
  } rc_descriptor_t;

  // Positions in `tuser`.
  localparam int FirstEnablesBit = 0;
  localparam int LastEnablesBit = 8;
  localparam int DiscontinueBit = 96;
  localparam int CcStartBit = 0;
  localparam int CcEndBit = 6;
  localparam int CcEndLaneBit = 8;
  localparam int RqStartBit = 20;
  localparam int RqEndBit = 26;
  localparam int RqEndLaneBit = 28;
  localparam int RqSequenceBit = 61;

  typedef struct packed {
    logic [3:0] last;
    logic [3:0] first;
  } enables_t;

  function automatic logic [15:0] lanes_up_to(logic [3:0] lane);
    return ~(16'hfffe << lane);
  endfunction

  // Byte `amount` becomes byte 0.
  function automatic line_t rotate_bytes(line_t line, logic [5:0] amount);
    return line_t'({line, line} >> {amount, 3'b0});
  endfunction

  // ---- The completer ----

  // A non-posted request and its outcome. All data after the first two double words is zero.
  typedef struct packed {
    cq_descriptor_t   request;
    enables_t         enables;
    logic [2:0]       status;
    logic [1:0][31:0] data;
  } bar_reply_t;

  typedef logic [$clog2(Eqs)-1:0] msix_vector_t;

  typedef struct packed {
    logic [63:2] address;
    logic [31:0] data;
  } msix_message_t;

  // ---- Memory requests ----

  typedef logic [11:0] page_offset_t;

  // The bytes of one TLP.
  typedef struct packed {
    logic [63:12] page;
    page_offset_t first;
    page_offset_t last;
  } byte_range_t;

  typedef struct packed {
    logic [63:2] address;
    logic [10:0] dwords;
    enables_t    enables;
  } dword_range_t;

  // Requests are split at multiples of the largest size, which the Device Control register encodes.
  function automatic page_offset_t size_mask(logic [2:0] encoded);
    return ~(12'hf80 << encoded);
  endfunction

  function automatic dword_range_t to_dwords(byte_range_t bytes);
    dword_range_t range;
    range.address = {bytes.page, bytes.first[11:2]};
    range.dwords = 11'(bytes.last[11:2]) - 11'(bytes.first[11:2]) + 1'b1;
    range.enables.first = 4'hf << bytes.first[1:0];
    range.enables.last = 4'hf >> ~bytes.last[1:0];
    if (bytes.first[11:2] == bytes.last[11:2]) begin
      range.enables = '{first: range.enables.first & range.enables.last, last: '0};
    end
    return range;
  endfunction

  function automatic rq_descriptor_t rq_descriptor(logic [3:0] request_type, logic [63:2] address,
                                                   logic [10:0] dwords, logic [7:0] tag);
    return '{request_type: request_type, address: address, dwords: dwords, tag: tag, default: '0};
  endfunction

  // ---- Reads ----

  // The writer's flushing reads are one more reader's.
  localparam int ReaderFlush = Readers;
  localparam int AllReaders = Readers + 1;
  typedef logic [AllReaders-1:0] readers_t;

  // Each reader owns an aligned range of the tags. Without extended tags it uses every fourth, and
  // the TLP carries a quarter of the number.
  localparam int ReadTags = 128;
  typedef logic [$clog2(ReadTags)-1:0] read_tag_t;

  function automatic int tag_count(int reader);
    case (reader)
      ReaderPayload: return 64;
      ReaderSendWqe: return 32;
      ReaderReceiveWqe: return 16;
      default: return 4;
    endcase
  endfunction

  function automatic int first_tag(int reader);
    case (reader)
      ReaderMailbox: return 0;
      ReaderPageList: return 4;
      ReaderFlush: return 8;
      default: return tag_count(reader);
    endcase
  endfunction

  function automatic logic owns_tag(int reader, read_tag_t tag);
    return (tag & ~read_tag_t'(tag_count(reader) - 1)) == read_tag_t'(first_tag(reader));
  endfunction

  // The completions that a read may need: one for each 64-byte block that it touches.
  typedef logic [6:0] cpl_count_t;

  // One TLP's share of a read.
  typedef struct packed {
    // One bit.
    readers_t    reader;
    logic        ends_read;
    byte_range_t bytes;
    // Added to an offset in the page, it gives the offset in the reader's buffer.
    logic [15:0] displacement;
  } read_piece_t;

  // What the completions of a tag are held to.
  typedef struct packed {
    logic [12:0] length;
    // In the reader's buffer, after the last byte.
    logic [15:0] end_offset;
    cpl_count_t  completions;
  } expected_read_t;

  typedef struct packed {
    dword_range_t range;
    logic [7:0]   tag;
  } read_tlp_t;

  // The end of a completion, a pulse.
  typedef struct packed {
    logic       valid;
    read_tag_t  tag;
    logic       error;
    logic       frees_tag;
    cpl_count_t completions;
  } cpl_outcome_t;

  // ---- Writes ----

  typedef struct packed {
    // The write is an MSI-X message.
    logic       message;
    logic [1:0] clients;
  } write_notify_t;

  // One TLP's share of a write.
  typedef struct packed {
    // It has no TLP, and only carries `notify`.
    logic          nothing;
    logic          immediate;
    logic          starts_write;
    write_notify_t notify;
    byte_range_t   bytes;
    // Added to an offset in the page, it gives the offset in the receive buffer or in `data`.
    rx_offset_t    displacement;
    logic [255:0]  data;
  } write_piece_t;

  typedef struct packed {
    logic          nothing;
    logic          last;
    logic [3:0]    last_lane;
    enables_t      enables;
    write_notify_t notify;
    line_t         data;
  } write_beat_t;
endpackage
