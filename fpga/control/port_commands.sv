// SPDX-License-Identifier: MIT
//
// Runs the commands on the port, its filters, its channel (§10) and the GID table (§8.2), and
// holds their settings.

module port_commands
  import abi_pkg::*;
  import roce_pkg::*;
  import nic_pkg::*;
  import control_pkg::*;
(
    input  logic         clk_i,
    input  logic         rst_i,
    input  logic         wipe_i,
    input  logic [23:0]  wipe_index_i,
    input  logic [47:0]  factory_mac_i,
    input  logic         valid_i,
    input  command_t     command_i,
    input  body_t        body_i,
    output logic         done_o,
    output logic [7:0]   status_o,
    output logic         drain_o,
    input  logic         drained_i,
    output logic         replay_o,
    input  body_word_t   word_i,
    // Tells which Ethernet QPs exist.
    input  qp_update_t   update_i,
    output port_config_t config_o,
    output gid_entry_t   gids_o[Gids],
    output vlan_update_t vlan_update_o,
    output logic         channel_valid_o,
    output slot_t        channel_slot_o
);
  localparam int MinMtu = 68;
  localparam int DefaultMtu = 1500;

  typedef enum logic [2:0] {
    Idle,
    Check,
    Drain,
    Commit,
    Copy,
    Done
  } step_e;

  step_e step_q;
  logic well_formed_q;
  logic [EthernetQps-1:0] ethernet_qps_q;
  set_port_t port;
  set_gid_t gid;
  // Both `SetChannels` and `SetAddressFilter` start with a count.
  logic [31:0] count;
  logic [15:0] channel_qp;

  function automatic logic is_tag(set_gid_t entry, logic place);
    return entry.tag_protocols[place] inside {16'h8100, 16'h88a8} && entry.vlans[place] < 4096;
  endfunction

  function automatic logic is_empty(set_gid_t entry, logic place);
    return entry.tag_protocols[place] == 0 && entry.vlans[place] == 0;
  endfunction

  function automatic logic is_well_formed();
    case (command_i.opcode)
      OPCODE_SET_GID:
      return gid.reserved == 0 &&
          (is_tag(gid, 0) ? is_tag(gid, 1) || is_empty(gid, 1) :
           is_empty(gid, 0) && is_empty(gid, 1));
      OPCODE_SET_PORT:
      return (port & SET_PORT_RESERVED) == 0 && !port.flags.coalesce &&
          port.mtu inside {[MinMtu : EthernetMtu]} && port.fec <= FEC_REED_SOLOMON;
      OPCODE_SET_CHANNELS:
      return count == 0 || count == 1 && channel_qp < 16'(EthernetQps) &&
          ethernet_qps_q[$clog2(EthernetQps)'(channel_qp)];
      OPCODE_SET_ADDRESS_FILTER: return count <= FILTER_ADDRESSES;
      default: return 1'b1;
    endcase
  endfunction

  assign port = set_port_t'(body_i);
  assign gid = set_gid_t'(body_i);
  assign {channel_qp, count} = body_i[47:0];
  assign done_o = step_q == Done;
  assign drain_o = step_q == Drain;
  assign replay_o = step_q == Commit &&
      command_i.opcode inside {OPCODE_SET_ADDRESS_FILTER, OPCODE_SET_VLAN_FILTER};

  always_ff @(posedge clk_i) begin
    vlan_update_o <= '{wipe_i, wipe_index_i[6:0], '0};

    if (update_i.valid) begin
      for (int i = 0; i < EthernetQps; i++) begin
        if (update_i.slot == slot_t'(FirstEthernetSlot + i)) begin
          ethernet_qps_q[i] <= update_i.settings.transport == TransportEthernet;
        end
      end
      // The only update of an Ethernet QP that exists is its destruction.
      if (update_i.slot == channel_slot_o) channel_valid_o <= 1'b0;
    end

    unique case (step_q)
      Idle:
      if (valid_i) begin
        well_formed_q <= is_well_formed();
        step_q <= Check;
      end
      Check: begin
        step_q <= Done;
        if (!well_formed_q) status_o <= STATUS_BAD_FIELD;
        else if (command_i.object >= 24'(Gids)) status_o <= STATUS_BAD_OBJECT;
        else begin
          status_o <= STATUS_SUCCESS;
          step_q   <= Drain;
        end
      end
      Drain: if (drained_i) step_q <= Commit;
      Commit: begin
        case (command_i.opcode)
          OPCODE_SET_GID, OPCODE_CLEAR_GID: begin
            for (int i = 0; i < Gids; i++) begin
              if (command_i.object[$clog2(Gids)-1:0] == $clog2(Gids)'(i)) begin
                gids_o[i] <= '{
                    valid: command_i.opcode == OPCODE_SET_GID,
                    tags: 2'(gid.tag_protocols[0] != 0) + 2'(gid.tag_protocols[1] != 0),
                    ipv4: is_ipv4(gid.gid[11:0]),
                    entry: gid & ~SET_GID_RESERVED
                };
              end
            end
          end
          OPCODE_SET_PORT: config_o.port <= port & ~SET_PORT_RESERVED;
          OPCODE_SET_CHANNELS: begin
            channel_valid_o <= count[0];
            if (count[0]) channel_slot_o <= slot_t'(FirstEthernetSlot) + slot_t'(channel_qp);
          end
          OPCODE_SET_ADDRESS_FILTER: begin
            config_o.address_valid <= ~({FILTER_ADDRESSES{1'b1}} << count[6:0]);
          end
          default: ;
        endcase
        step_q <= replay_o ? Copy : Done;
      end
      Copy:
      if (word_i.valid) begin
        if (command_i.opcode == OPCODE_SET_VLAN_FILTER) begin
          vlan_update_o <= '{1'b1, word_i.index, word_i.data};
        end else begin
          // An address is three half words, and the first follows the count.
          for (int i = 0; i < 3 * FILTER_ADDRESSES; i++) begin
            if (word_i.index == 7'(1 + i / 2)) begin
              config_o.addresses[i/3][16*(i%3)+:16] <= word_i.data[16*(i%2)+:16];
            end
          end
        end
        if (word_i.last) step_q <= Done;
      end
      Done: step_q <= Idle;
      default: ;
    endcase

    if (rst_i) begin
      step_q <= Idle;
      config_o.port <= '{mac: factory_mac_i, mtu: DefaultMtu, default: '0};
      config_o.address_valid <= '0;
      for (int i = 0; i < Gids; i++) gids_o[i] <= '0;
      channel_valid_o <= 1'b0;
      channel_slot_o  <= slot_t'(FirstEthernetSlot);
    end
  end
endmodule
