// Receives bytes as 8N1, lowest bit first, and samples each bit in its middle. `valid` is high for
// one cycle. `held_low` is high from a stop bit that is low, as in a break, until the line rises.
`default_nettype none

module popcheck_uart_rx #(
  parameter int CYCLES = 12  // in a bit
) (
  input  wire        clk,
  input  wire        rst_n,
  input  wire        line,
  output logic [7:0] data,
  output logic       valid,
  output logic       held_low
);
  if (CYCLES < 8) begin : gen_check_cycles
    $error("popcheck_uart_rx: CYCLES must be at least 8");
  end

  localparam int WAIT_W = $clog2(CYCLES);

  logic [WAIT_W-1:0] wait_for;
  logic [3:0]        left;  // samples, of the start bit, the data and the stop bit
  logic              early, level;

  always_ff @(posedge clk) begin
    {level, early} <= {early, line};  // the line has a clock of its own
    valid          <= 1'b0;
    wait_for       <= wait_for - 1'b1;
    if (!rst_n) begin
      left     <= '0;
      held_low <= 1'b0;
    end else if (held_low) begin
      held_low <= !level;
    end else if (left == '0) begin
      wait_for <= WAIT_W'(CYCLES / 2 - 1);
      if (!level) left <= 4'd10;
    end else if (wait_for == '0) begin
      wait_for <= WAIT_W'(CYCLES - 1);
      left     <= left == 4'd10 && level ? '0 : left - 1'b1;  // a glitch is no start bit
      if (left == 4'd1) {valid, held_low} <= {level, !level};
      else data <= {level, data[7:1]};
    end
  end
endmodule

`default_nettype wire
