// SPDX-License-Identifier: MIT
//
// Follows the Bus Master Enable bit. When that is cleared, the block may drop the TLPs that it
// holds, and then neither their sequence numbers nor their completions ever come. So DMA stays off
// until all that was sent is accounted for, or has been given up after a time.

module bus_master_guard (
    input  logic clk_i,
    input  logic rst_i,
    input  logic bus_master_i,
    // RQ offers a beat.
    input  logic sending_i,
    input  logic awaiting_i,
    output logic mastering_o,
    output logic give_up_o,
    output logic idle_o
);
  // 4,096 cycles, or 16 microseconds: many times what a host takes for a read.
  localparam int WaitBits = 12;

  logic [WaitBits:0] waited_q;

  assign give_up_o = waited_q[WaitBits];
  assign idle_o = mastering_o ? bus_master_i : !bus_master_i && !awaiting_i && waited_q == 0;

  always_ff @(posedge clk_i) begin
    if (!bus_master_i) mastering_o <= 1'b0;
    else if (!sending_i && !awaiting_i) mastering_o <= 1'b1;

    waited_q <= mastering_o || sending_i || !awaiting_i || give_up_o ? '0 : waited_q + 1'b1;

    if (rst_i) begin
      mastering_o <= 1'b0;
      waited_q <= '0;
    end
  end
endmodule
