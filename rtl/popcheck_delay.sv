// STAGES registers in a row, each loaded by its own bit of `load`. With none, a wire.
`default_nettype none

module popcheck_delay #(
  parameter int DATA_W = 8,
  parameter int STAGES = 1
) (
  input  wire               clk,
  input  wire  [STAGES:0]   load,  // the top bit is spare, so that STAGES may be 0
  input  wire  [DATA_W-1:0] in,
  output logic [DATA_W-1:0] out
);
  logic unused;

  assign unused = clk ^ load[STAGES];

  for (genvar i = 0; i <= STAGES; i++) begin : gen_stage
    logic [DATA_W-1:0] value;
    if (i == 0) begin : gen_input
      assign value = in;
    end else begin : gen_register
      always_ff @(posedge clk) if (load[i-1]) value <= gen_stage[i-1].value;
    end
  end
  assign out = gen_stage[STAGES].value;
endmodule

`default_nettype wire
