// Sends each byte as 8N1, lowest bit first. The line is high from power-up. A byte that has begun
// is cut short by a reset. No combinational path between ports.
`default_nettype none

module popcheck_uart_tx #(
  parameter int CYCLES = 12  // in a bit
) (
  input  wire        clk,
  input  wire        rst_n,

  input  wire  [7:0] s_axis_tdata,
  input  wire        s_axis_tvalid,
  output logic       s_axis_tready,

  output logic       line
);
  localparam int WAIT_W = $clog2(CYCLES);

  logic [WAIT_W-1:0] wait_for;
  logic [3:0]        left;
  /* verilator lint_off PROCASSINIT */  // the bitstream gives this value, before any reset
  logic [8:0]        inverted = '0;  // the bits to send; an FPGA's registers start at zero
  /* verilator lint_on PROCASSINIT */

  assign s_axis_tready = left == '0;
  assign line          = !inverted[0];

  always_ff @(posedge clk) begin
    wait_for <= s_axis_tready || wait_for == '0 ? WAIT_W'(CYCLES - 1) : wait_for - 1'b1;
    if (!rst_n) {left, inverted} <= '0;
    else if (s_axis_tready && s_axis_tvalid) {left, inverted} <= {4'd10, ~s_axis_tdata, 1'b1};
    else if (!s_axis_tready && wait_for == '0) {left, inverted} <= {left - 1'b1, inverted >> 1};
  end
endmodule

`default_nettype wire
