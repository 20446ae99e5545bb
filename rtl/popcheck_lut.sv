// A layer of neurons that are truth tables. Address bit j of neuron n is the input bit whose
// number is in field n * ADDR_W + j of WIRING. Line n of FILE is neuron n's table, with address 0
// in the low bits.
// Latency 1 cycle, or none unless REGISTERED; 1 beat per cycle.
// s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.Lut
`default_nettype none

module popcheck_lut #(
  parameter  int IN_W       = 4,  // all the input bits
  parameter  int NEURONS    = 2,
  parameter  int ADDR_W     = 2,
  parameter  int OUT_W      = 1,  // of one neuron
  parameter  bit REGISTERED = 1,
  parameter      FILE       = "",
  localparam int WIRE_W     = IN_W > 1 ? $clog2(IN_W) : 1,
  parameter  logic [NEURONS*ADDR_W*16-1:0] WIRING = {16'd3, 16'd2, 16'd1, 16'd0}
) (
  input  wire                      clk,
  input  wire                      rst_n,

  input  wire  [IN_W-1:0]          s_axis_tdata,
  input  wire                      s_axis_tvalid,
  output logic                     s_axis_tready,

  output logic [NEURONS*OUT_W-1:0] m_axis_tdata,
  output logic                     m_axis_tvalid,
  input  wire                      m_axis_tready
);
  if (WIRE_W > 16) begin : gen_check_in_w
    $error("popcheck_lut: IN_W must not exceed 65536");
  end

  logic [2**ADDR_W-1:0][OUT_W-1:0] tables [NEURONS];

`ifdef __ICARUS__
  wire [NEURONS*ADDR_W*16-1:0] WIRES = WIRING;  // it would build a parameter anew at each use
`else
  localparam logic [NEURONS*ADDR_W*16-1:0] WIRES = WIRING;
`endif

  /* verilator coverage_off */  // no design leaves FILE empty
  initial if (FILE != "") $readmemh(FILE, tables, 0, NEURONS - 1);
  /* verilator coverage_on */

  function automatic logic [NEURONS*OUT_W-1:0] look_up(logic [IN_W-1:0] bits);
    logic [ADDR_W*16-1:0] wires;  // one neuron's
    logic [ADDR_W-1:0]    address;
    for (int n = 0; n < NEURONS; n++) begin
      wires = WIRES[n*ADDR_W*16+:ADDR_W*16];
      for (int j = 0; j < ADDR_W; j++) address[j] = bits[wires[j*16+:WIRE_W]];
      look_up[n*OUT_W+:OUT_W] = tables[n][address];
    end
  endfunction

  if (REGISTERED) begin : gen_registered
    logic load;

    popcheck_stage stage (
      .clk, .rst_n, .load,
      .s_valid(s_axis_tvalid), .s_ready(s_axis_tready),
      .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
    );

    always_ff @(posedge clk) if (load) m_axis_tdata <= look_up(s_axis_tdata);
  end else begin : gen_combinational
    logic unused;

    assign unused        = clk ^ rst_n;
    assign s_axis_tready = m_axis_tready;
    assign m_axis_tvalid = s_axis_tvalid;
    assign m_axis_tdata  = look_up(s_axis_tdata);
  end
endmodule

`default_nettype wire
