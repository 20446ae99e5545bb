// Counts FIRST, FIRST + STEP, ... through COUNT values, modulo 2 ** VALUE_W, then starts again.
// `next` is the value after the coming clock edge, for addressing a memory one cycle early.
`default_nettype none

module popcheck_counter #(
  parameter int COUNT   = 4,
  parameter int VALUE_W = COUNT > 1 ? $clog2(COUNT) : 1,
  parameter int FIRST   = 0,
  parameter int STEP    = 1
) (
  input  wire                clk,
  input  wire                rst_n,
  input  wire                advance,
  output logic [VALUE_W-1:0] value,
  output logic [VALUE_W-1:0] next,
  output logic               last
);
  if (COUNT < 1) begin : gen_check_count
    $error("popcheck_counter: COUNT must be at least 1");
  end

  logic [VALUE_W-1:0] count;

  assign value = COUNT == 1 ? VALUE_W'(FIRST) : count;
  assign last  = value == VALUE_W'(FIRST + (COUNT - 1) * STEP);
  assign next  = !rst_n || (advance && last) ? VALUE_W'(FIRST)
               : advance                     ? value + VALUE_W'(STEP)
               :                               value;

  always_ff @(posedge clk) count <= next;
endmodule

`default_nettype wire
