// Adds up TAPS values in each channel. Windows arrive as (tap, channel), LANES channels a beat, so
// a tap has FOLDS beats. If RUN is above 1, each of those comes as RUN beats, which are all added.
// Latency 1 cycle from the last tap, 1 beat in per cycle.
// s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.SumPool
`default_nettype none

module popcheck_sum_pool #(
  parameter int TAPS    = 3,
  parameter int FOLDS   = 2,
  parameter int RUN     = 1,
  parameter int LANES   = 2,
  parameter int IN_W    = 2,
  parameter bit SIGNED  = 0,
  parameter bit BIPOLAR = 0,
  parameter int OUT_W   = 4
) (
  input  wire                    clk,
  input  wire                    rst_n,

  input  wire  [LANES*IN_W-1:0]  s_axis_tdata,
  input  wire                    s_axis_tvalid,
  output logic                   s_axis_tready,

  output logic [LANES*OUT_W-1:0] m_axis_tdata,
  output logic                   m_axis_tvalid,
  input  wire                    m_axis_tready
);
  (* ram_style = "auto" *) logic [LANES*OUT_W-1:0] sums [FOLDS];
  logic [LANES*OUT_W-1:0]                     terms;
  logic [(RUN > 1 ? $clog2(RUN) : 1)-1:0]     part;
  logic [(FOLDS > 1 ? $clog2(FOLDS) : 1)-1:0] fold;
  logic [(TAPS > 1 ? $clog2(TAPS) : 1)-1:0]   tap;
  logic                                       last_part, last_fold, last_tap;
  logic                                       ends, push, load, free;

  assign ends          = last_tap && last_part;
  assign s_axis_tready = !ends || free;
  assign push          = s_axis_tvalid && s_axis_tready;

  /* verilator lint_off PINCONNECTEMPTY */  // no memory is read ahead
  popcheck_counter #(.COUNT(RUN)) parts (
    .clk, .rst_n, .advance(push), .value(part), .next(), .last(last_part)
  );
  popcheck_counter #(.COUNT(FOLDS)) folds (
    .clk, .rst_n, .advance(push && last_part), .value(fold), .next(), .last(last_fold)
  );
  popcheck_counter #(.COUNT(TAPS)) taps (
    .clk, .rst_n, .advance(push && last_part && last_fold), .value(tap), .next(), .last(last_tap)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_stage stage (
    .clk, .rst_n, .load, .s_valid(s_axis_tvalid && ends), .s_ready(free),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );

  popcheck_widen #(
    .LANES(LANES), .IN_W(IN_W), .OUT_W(OUT_W), .SIGNED(SIGNED), .BIPOLAR(BIPOLAR)
  ) widen (
    .values(s_axis_tdata), .widened(terms)
  );

  always_ff @(posedge clk) begin
    if (push) begin : add
      logic [LANES*OUT_W-1:0] total;
      total = tap == '0 && part == '0 ? '0 : sums[fold];
      for (int i = 0; i < LANES; i++) begin
        total[i*OUT_W+:OUT_W] = total[i*OUT_W+:OUT_W] + terms[i*OUT_W+:OUT_W];
      end
      sums[fold] <= total;
      if (load) m_axis_tdata <= total;
    end
  end
endmodule

`default_nettype wire
