// SPDX-License-Identifier: MIT
//
// Looks a packet's destination up in the GID table (§9.1). The result appears in the next cycle,
// and stays until the next lookup's.

module gid_match
  import nic_pkg::*;
  import port_pkg::*;
(
    input  logic            clk_i,
    input  gid_entry_t      gids_i[Gids],
    input  logic            valid_i,
    input  logic [127:0]    gid_i,
    input  logic [47:0]     mac_i,
    input  network_t        network_i,
    // The entries with this IP address on this network.
    output logic [Gids-1:0] matches_o,
    // There is one, and some entry has this Ethernet address.
    output logic            own_o
);
  logic [Gids-1:0] same_gid_q, same_mac_q, same_network_q;

  function automatic logic same_tag(network_tag_t a, network_tag_t b);
    return a.vlan == b.vlan && (a.service == b.service || b.vlan == 0);
  endfunction

  // Tags for VLAN 0 do not count, so a single other tag may be in either place.
  function automatic logic same_network(network_t a, network_t b);
    return same_tag(a[0], b[0]) && same_tag(a[1], b[1]) ||
        same_tag(a[0], b[1]) && same_tag(a[1], b[0]) && (b[0].vlan == 0 || b[1].vlan == 0);
  endfunction

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      for (int i = 0; i < Gids; i++) begin
        same_gid_q[i] <= gids_i[i].entry.gid == gid_i;
        same_mac_q[i] <= gids_i[i].valid && gids_i[i].entry.mac == mac_i;
        same_network_q[i] <= gids_i[i].valid && same_network(
            network_of(gids_i[i].entry.tag_protocols, gids_i[i].entry.vlans), network_i);
      end
    end
  end

  assign matches_o = same_gid_q & same_network_q;
  assign own_o = matches_o != '0 && same_mac_q != '0;
endmodule
