// Does what popcheck_threshold does, by a binary search: one comparator for each bit of the count.
// Each channel's thresholds are sorted, and filled up to 2 ** LEVELS - 1 with ones never reached.
// Level l reads the file FILE, then l as two digits, then ".hex". Its line 2 ** l * n + k serves
// beat n, and holds for each PE threshold (2 * k + 1) * 2 ** (LEVELS - 1 - l), counted from 1.
// Latency LEVELS + 1 cycles, 1 beat per cycle.
// s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.Threshold
`default_nettype none

module popcheck_search #(
  parameter  int CHANNELS = 4,
  parameter  int PE       = 2,
  parameter  int IN_W     = 4,
  parameter  bit SIGNED   = 0,  // inputs and thresholds alike
  parameter  int VALUE_W  = 5,  // of a threshold, which may be one past the greatest input
  parameter  int STEPS    = 6,
  parameter  int OUT_W    = 3,
  parameter  int OUT_BASE = 0,
  parameter      FILE     = "",
  localparam int NF       = (CHANNELS + PE - 1) / PE,
  parameter  logic [NF*PE-1:0] DESCENDING = '0,  // a bit for each channel
  localparam int LEVELS   = $clog2(STEPS + 1),
  localparam int FOLD_W   = NF > 1 ? $clog2(NF) : 1
) (
  input  wire                 clk,
  input  wire                 rst_n,

  input  wire  [PE*IN_W-1:0]  s_axis_tdata,
  input  wire                 s_axis_tvalid,
  output logic                s_axis_tready,

  output logic [PE*OUT_W-1:0] m_axis_tdata,
  output logic                m_axis_tvalid,
  input  wire                 m_axis_tready
);
  logic [LEVELS+1:0] valid /* verilator split_var */;
  logic [LEVELS+1:0] ready /* verilator split_var */;
  logic [LEVELS:0]   load /* verilator split_var */;

  assign valid[0]        = s_axis_tvalid;
  assign s_axis_tready   = ready[0];
  assign m_axis_tvalid   = valid[LEVELS+1];
  assign ready[LEVELS+1] = m_axis_tready;

  function automatic logic reaches(logic [IN_W-1:0] x, logic [VALUE_W-1:0] step);
    reaches = SIGNED ? VALUE_W'($signed(x)) >= $signed(step) : VALUE_W'(x) >= step;
  endfunction

  // Stage l is given the first l bits of each count.
  for (genvar l = 0; l <= LEVELS; l++) begin : gen_stage
    logic [FOLD_W-1:0] fold;

    popcheck_stage stage (
      .clk, .rst_n, .load(load[l]),
      .s_valid(valid[l]), .s_ready(ready[l]), .m_valid(valid[l+1]), .m_ready(ready[l+1])
    );

    if (l == 0) begin : gen_first
      /* verilator lint_off PINCONNECTEMPTY */  // no memory is read ahead
      popcheck_counter #(.COUNT(NF)) folds (
        .clk, .rst_n, .advance(load[0]), .value(fold), .next(), .last()
      );
      /* verilator lint_on PINCONNECTEMPTY */
    end else begin : gen_later
      always_ff @(posedge clk) if (load[l-1]) fold <= gen_stage[l-1].fold;
    end
  end

  for (genvar l = 0; l < LEVELS; l++) begin : gen_level
    localparam int WORDS  = NF << l;
    localparam int ADDR_W = WORDS > 1 ? $clog2(WORDS) : 1;

    logic [PE*VALUE_W-1:0] words [WORDS];

    /* verilator coverage_off */  // no design leaves FILE empty
    initial if (FILE != "") begin
      $readmemh({FILE, 8'(48 + l / 10), 8'(48 + l % 10), ".hex"}, words, 0, WORDS - 1);
    end
    /* verilator coverage_on */

    for (genvar pe = 0; pe < PE; pe++) begin : gen_pe
      logic [IN_W-1:0]    given, x;
      logic [VALUE_W-1:0] step;
      logic [LEVELS-1:0]  so_far, held, count;

      if (l == 0) begin : gen_first
        assign given  = s_axis_tdata[pe*IN_W+:IN_W];
        assign so_far = '0;
      end else begin : gen_later
        assign given  = gen_level[l-1].gen_pe[pe].x;
        assign so_far = gen_level[l-1].gen_pe[pe].count;
      end

      always_ff @(posedge clk) begin
        if (load[l]) begin
          step <= words[ADDR_W'(gen_stage[l].fold) << l | ADDR_W'(so_far)][pe*VALUE_W+:VALUE_W];
          x    <= given;
          held <= so_far;
        end
      end
      assign count = held << 1 | LEVELS'(reaches(x, step));
    end
  end

  for (genvar pe = 0; pe < PE; pe++) begin : gen_pe
    logic [OUT_W-1:0] count;

    assign count = OUT_W'(gen_level[LEVELS-1].gen_pe[pe].count);
    always_ff @(posedge clk) begin
      if (load[LEVELS]) begin
        m_axis_tdata[pe*OUT_W+:OUT_W] <= DESCENDING[gen_stage[LEVELS].fold*PE+pe]
          ? OUT_W'(OUT_BASE + STEPS) - count : OUT_W'(OUT_BASE) + count;
      end
    end
  end
endmodule

`default_nettype wire
