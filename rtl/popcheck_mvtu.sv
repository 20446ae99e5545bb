// Matrix-vector-threshold unit: multiplies each vector of COLUMNS values by a ROWS x COLUMNS
// matrix on PE processing elements of SIMD lanes, then thresholds the sums unless STEPS is 0.
// With bipolar inputs and weights a sum is the XNOR popcount, otherwise the dot product.
//
// A vector is SF beats in and NF beats out; lanes past its end mean nothing. Weight word
// nf * SF + sf holds W[nf * PE + pe][sf * SIMD + s] in lane pe * SIMD + s. The words are the lines
// of WEIGHT_FILE or, if STREAMED, beats on s_axis_weights, sent again for each vector.
// popcheck_threshold describes THRESHOLD_FILE.
//
// A vector every SF * NF cycles. Latency PIPELINE + 2 cycles from the beat that ends a row, and
// one more with thresholds. Each tready depends combinationally on m_axis_tready and, if
// STREAMED, on the other input's tvalid.
// Model: popcheck.model.layers.MatVec
`default_nettype none

module popcheck_mvtu #(
  parameter  int ROWS           = 5,
  parameter  int COLUMNS        = 7,
  parameter  int PE             = 2,
  parameter  int SIMD           = 3,
  parameter  int IN_W           = 1,
  parameter  bit IN_SIGNED      = 0,
  parameter  bit IN_BIPOLAR     = 1,
  parameter  int WEIGHT_W       = 1,
  parameter  bit WEIGHT_SIGNED  = 0,
  parameter  bit WEIGHT_BIPOLAR = 1,
  parameter  int DOT_W          = 2,  // holds the sum of SIMD lanes
  parameter  int ACC_W          = 3,  // holds the sum of COLUMNS lanes
  parameter  bit ACC_SIGNED     = 0,
  parameter  int STEPS          = 1,
  parameter  int THRESHOLD_W    = 4,
  parameter  int OUT_W          = 1,
  parameter  int OUT_BASE       = 0,
  parameter  bit DESCENDING     = 0,
  parameter  int PIPELINE       = 0,  // registers inside the sum of the lanes
  parameter  bit SHARE          = 0,  // fold up to 16 words of weights into the tree's logic
  parameter  bit STREAMED       = 0,
  parameter      WEIGHT_FILE    = "",
  parameter      THRESHOLD_FILE = "",
  localparam int SF             = (COLUMNS + SIMD - 1) / SIMD,
  localparam int NF             = (ROWS + PE - 1) / PE,
  localparam int ROW_W          = SIMD * WEIGHT_W
) (
  input  wire                  clk,
  input  wire                  rst_n,

  input  wire  [SIMD*IN_W-1:0] s_axis_tdata,
  input  wire                  s_axis_tvalid,
  output logic                 s_axis_tready,

  input  wire  [PE*ROW_W-1:0]  s_axis_weights_tdata,
  input  wire                  s_axis_weights_tvalid,
  output logic                 s_axis_weights_tready,

  output logic [PE*OUT_W-1:0]  m_axis_tdata,
  output logic                 m_axis_tvalid,
  input  wire                  m_axis_tready
);
  if (PE > ROWS || SIMD > COLUMNS) begin : gen_check_folding
    $error("popcheck_mvtu: PE must not exceed ROWS, nor SIMD exceed COLUMNS");
  end
  if (STEPS == 0 && OUT_W != ACC_W) begin : gen_check_out_w
    $error("popcheck_mvtu: without thresholds, OUT_W must equal ACC_W");
  end

  localparam bit XNOR   = IN_BIPOLAR && WEIGHT_BIPOLAR;
  localparam int LANE_W = IN_BIPOLAR && !XNOR ? 2 : IN_W;  // so that a pad lane can be zero
  localparam int TAIL   = COLUMNS - (SF - 1) * SIMD;       // real lanes in a vector's last beat

  // ---- Issue: pair each input beat, fresh or replayed, with its weights.

  logic [(SF > 1 ? $clog2(SF) : 1)-1:0] sf;
  logic [(NF > 1 ? $clog2(NF) : 1)-1:0] nf;
  logic                                 last_sf, first_pass, have_input, have_weights;
  logic [PIPELINE+1:0]                  valid /* verilator split_var */;
  logic [PIPELINE+1:0]                  ready /* verilator split_var */;
  logic [PIPELINE+1:0]                  load /* verilator split_var */;

  assign first_pass            = nf == '0;
  assign have_input            = s_axis_tvalid || !first_pass;
  assign have_weights          = s_axis_weights_tvalid || !STREAMED;
  assign valid[0]              = have_input && have_weights;
  assign s_axis_tready         = ready[0] && first_pass && have_weights;
  assign s_axis_weights_tready = ready[0] && have_input && STREAMED;

  /* verilator lint_off PINCONNECTEMPTY */  // no memory is read ahead
  popcheck_counter #(.COUNT(SF)) synapse_fold (
    .clk, .rst_n, .advance(load[0]), .value(sf), .next(), .last(last_sf)
  );
  popcheck_counter #(.COUNT(NF)) neuron_fold (
    .clk, .rst_n, .advance(load[0] && last_sf), .value(nf), .next(), .last()
  );
  /* verilator lint_on PINCONNECTEMPTY */

  logic [SIMD*IN_W-1:0] fresh, beat;
  logic [PE*ROW_W-1:0]  weights;
  logic                 in_tail;

  always_ff @(posedge clk) begin
    if (load[0] && first_pass) fresh <= s_axis_tdata;
    if (load[0]) in_tail <= last_sf;
  end

  if (SF > 1 && NF > 1) begin : gen_input_buffer
    (* ram_style = "auto", no_rw_check *) logic [SIMD*IN_W-1:0] buffer [SF];
    logic [SIMD*IN_W-1:0] replayed;
    logic                 is_fresh;

    always_ff @(posedge clk) begin
      if (load[0] && !first_pass) replayed <= buffer[sf];
      if (load[0] && first_pass) buffer[sf] <= s_axis_tdata;
      if (load[0]) is_fresh <= first_pass;
    end
    assign beat = is_fresh ? fresh : replayed;
  end else begin : gen_input_register
    logic unused;
    assign unused = ^sf;
    assign beat   = fresh;
  end

  if (STREAMED) begin : gen_weight_stream
    always_ff @(posedge clk) if (load[0]) weights <= s_axis_weights_tdata;
  end else begin : gen_weight_memory
    logic [(SF * NF > 1 ? $clog2(SF * NF) : 1)-1:0] address;
    logic                                           unused;

    assign unused = ^s_axis_weights_tdata;
    /* verilator lint_off PINCONNECTEMPTY */  // the folds mark the ends
    popcheck_counter #(.COUNT(SF * NF)) words (
      .clk, .rst_n, .advance(load[0]), .value(address), .next(), .last()
    );
    /* verilator lint_on PINCONNECTEMPTY */
    popcheck_rom #(.WORD_W(PE * ROW_W), .WORDS(SF * NF), .MERGE(SHARE), .FILE(WEIGHT_FILE)) rom (
      .clk, .read(load[0]), .address, .word(weights)
    );
  end

  // A pad lane must add nothing: its input becomes 0 and, for XNOR, its weight 1.
  localparam logic [SIMD*LANE_W-1:0] REAL_LANES = ~(~(SIMD*LANE_W)'(0) << TAIL * LANE_W);

  logic [SIMD*LANE_W-1:0] widened, inputs;
  logic [ROW_W-1:0]       pad_weights;

  popcheck_widen #(.LANES(SIMD), .IN_W(IN_W), .OUT_W(LANE_W), .BIPOLAR(1)) widen (
    .values(beat), .widened
  );
  assign inputs      = in_tail ? widened & REAL_LANES : widened;
  assign pad_weights = XNOR && in_tail ? ROW_W'(~REAL_LANES) : ROW_W'(0);

  // ---- Accumulate. Only the beat that ends a row waits for the output.

  logic [PE*ACC_W-1:0] sums;
  logic                ends_row, fire, sums_free, sums_valid, sums_ready;

  for (genvar i = 0; i <= PIPELINE; i++) begin : gen_stage
    popcheck_stage stage (
      .clk, .rst_n, .load(load[i]),
      .s_valid(valid[i]), .s_ready(ready[i]), .m_valid(valid[i+1]), .m_ready(ready[i+1])
    );
  end

  popcheck_delay #(.DATA_W(1), .STAGES(PIPELINE)) row_end (
    .clk, .load(load[PIPELINE+1:1]), .in(in_tail), .out(ends_row)
  );

  assign ready[PIPELINE+1] = !ends_row || sums_free;
  assign fire              = valid[PIPELINE+1] && ready[PIPELINE+1];

  popcheck_stage sums_stage (
    .clk, .rst_n, .load(load[PIPELINE+1]),
    .s_valid(valid[PIPELINE+1] && ends_row), .s_ready(sums_free),
    .m_valid(sums_valid), .m_ready(sums_ready)
  );

  // The bench reads `fire`, and each PE's `dot`, `carry` and `total`.
  for (genvar pe = 0; pe < PE; pe++) begin : gen_pe
    logic [DOT_W-1:0] dot;
    logic             carry;
    logic [ACC_W-1:0] acc, total;

    popcheck_lanes #(
      .SIMD(SIMD), .XNOR(XNOR), .SHARE(SHARE), .IN_W(LANE_W), .IN_SIGNED(IN_SIGNED || IN_BIPOLAR),
      .WEIGHT_W(WEIGHT_W), .WEIGHT_SIGNED(WEIGHT_SIGNED), .WEIGHT_BIPOLAR(WEIGHT_BIPOLAR),
      .DOT_W(DOT_W), .PIPELINE(PIPELINE)
    ) lanes (
      .clk, .load(load[PIPELINE+1:1]), .inputs, .weights(weights[pe*ROW_W+:ROW_W] | pad_weights),
      .dot, .carry
    );

    popcheck_tree_adder #(.BASE_W(ACC_W), .MORE_W(ACC_W), .COUNT(0), .SUM_W(ACC_W)) accumulate (
      .base(SF > 1 ? acc : ACC_W'(0)), .more(ACC_SIGNED ? ACC_W'($signed(dot)) : ACC_W'(dot)),
      .carry, .sum(total)
    );

    // Clearing through the reset costs no logic, where masking the adder's input would.
    always_ff @(posedge clk) begin
      if (load[PIPELINE+1]) sums[pe*ACC_W+:ACC_W] <= total;
      if (!rst_n || load[PIPELINE+1]) acc <= '0;
      else if (fire) acc <= total;
    end
  end

  // ---- Threshold.

  if (STEPS > 0) begin : gen_threshold
    popcheck_threshold #(
      .CHANNELS(ROWS), .PE(PE), .IN_W(ACC_W), .SIGNED(ACC_SIGNED), .VALUE_W(THRESHOLD_W),
      .STEPS(STEPS), .OUT_W(OUT_W), .OUT_BASE(OUT_BASE), .DESCENDING(DESCENDING),
      .FILE(THRESHOLD_FILE)
    ) threshold (
      .clk, .rst_n,
      .s_axis_tdata(sums), .s_axis_tvalid(sums_valid), .s_axis_tready(sums_ready),
      .m_axis_tdata, .m_axis_tvalid, .m_axis_tready
    );
  end else begin : gen_raw
    assign m_axis_tdata  = sums;
    assign m_axis_tvalid = sums_valid;
    assign sums_ready    = m_axis_tready;
  end
endmodule

`default_nettype wire
