// What a fork must do: each output keeps the stream rules and gets each beat exactly once, whatever
// the other outputs do, and the beat is taken as soon as all have it.
`default_nettype none

module popcheck_formal_branches #(
  parameter int OUTPUTS = 2,
  parameter int DATA_W  = 1
) (
  input wire                      clk,
  input wire                      rst_n,

  input wire [DATA_W-1:0]         s_axis_tdata,
  input wire                      s_axis_tvalid,
  input wire                      s_axis_tready,

  input wire [OUTPUTS*DATA_W-1:0] m_axis_tdata,
  input wire [OUTPUTS-1:0]        m_axis_tvalid,
  input wire [OUTPUTS-1:0]        m_axis_tready
);
  logic [OUTPUTS-1:0] quiet, held, unchanged, same, pops;
  logic [OUTPUTS-1:0] ahead;  // the outputs that have had the beat on offer
  logic               push;

  popcheck_formal_source #(.DATA_W(DATA_W)) source (.*);

  for (genvar i = 0; i < OUTPUTS; i++) begin : gen_output
    popcheck_formal_rules #(.DATA_W(DATA_W)) m (
      .clk, .rst_n,
      .tdata(m_axis_tdata[i*DATA_W+:DATA_W]), .tvalid(m_axis_tvalid[i]), .tready(m_axis_tready[i]),
      .quiet_in_reset(quiet[i]), .valid_held(held[i]), .data_held(unchanged[i]),
      .waiting(), .moves(pops[i]), .beat(), .last()
    );
    assign same[i] = m_axis_tdata[i*DATA_W+:DATA_W] == s_axis_tdata;
  end

  assign push = s_axis_tvalid && s_axis_tready;

  always_ff @(posedge clk) ahead <= rst_n && !push ? ahead | pops : '0;

  always_comb begin
    quiet_in_reset: assert (&quiet);
    valid_held: assert (&held);
    data_held: assert (&unchanged);
    if (rst_n) begin
      in_order: assert (&(same | ~m_axis_tvalid));
      surplus_beat: assert ((m_axis_tvalid & (ahead | {OUTPUTS{!s_axis_tvalid}})) == '0);
      missing_beat: assert (!push || &(ahead | pops));
      hang: assert (!s_axis_tvalid || (&(ahead | m_axis_tvalid) && (push || !(&(ahead | pops)))));
    end

    first_output_leads: cover (rst_n && push && ahead == 1);
    first_output_trails: cover (rst_n && push && pops == 1);
    all_take_at_once: cover (&pops);
  end
endmodule

`default_nettype wire
