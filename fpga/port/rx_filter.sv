// SPDX-License-Identifier: MIT
//
// The address filter and the VLAN filter (§10.1). The result appears two cycles after a frame's
// fields, and stays until the next frame's.

module rx_filter
  import abi_pkg::*;
  import nic_pkg::*;
  import roce_pkg::*;
  import port_pkg::*;
(
    input  logic         clk_i,
    input  port_config_t config_i,
    input  vlan_update_t vlan_update_i,
    input  logic         valid_i,
    input  logic [47:0]  destination_i,
    // Bytes 12 to 15, whether or not they are a tag.
    input  vlan_tag_t    tag_i,
    output logic         accepted_o
);
  logic valid_q, address_accepted_q, vlan_exempt_q;
  logic [FILTER_ADDRESSES-1:0] listed_q;
  logic [11:0] vlan;
  logic [4:0] vlan_bit_q;
  logic [31:0] vlans;

  assign vlan = 12'(swap16(tag_i.tci));

  ram #(.T(logic [31:0]), .Depth(128), .Latency(1)) u_vlans (
      .clk_i, .write_i(vlan_update_i.valid), .write_address_i(vlan_update_i.word),
      .write_data_i(vlan_update_i.vlans), .read_address_i(vlan[11:5]), .read_data_o(vlans)
  );

  always_ff @(posedge clk_i) begin
    if (valid_q) begin
      accepted_o <= (address_accepted_q || listed_q != '0) && (vlan_exempt_q || vlans[vlan_bit_q]);
    end

    valid_q <= valid_i;
    if (valid_i) begin
      address_accepted_q <= destination_i == config_i.port.mac || destination_i == '1 ||
          config_i.port.flags.promiscuous || config_i.port.flags.all_multicast && destination_i[0];
      for (int i = 0; i < FILTER_ADDRESSES; i++) begin
        listed_q[i] <= config_i.address_valid[i] && config_i.addresses[i] == destination_i;
      end
      vlan_exempt_q <=
          !config_i.port.flags.filter_vlans || tag_i.protocol != swap16(TypeVlan) || vlan == 0;
      vlan_bit_q <= vlan[4:0];
    end
  end
endmodule
