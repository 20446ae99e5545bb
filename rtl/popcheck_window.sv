// Slides a KERNEL_H x KERNEL_W window over a HEIGHT x WIDTH x CHANNELS map. Maps arrive channel
// fastest, LANES channels a beat, and windows leave as (ky, kx, channel). Padding reads as FILL.
// A beat out carries TAPS_H x TAPS_W taps: one, a kernel row or the whole kernel.
// The map passes through a ring of 2 ** ADDR_W beats, which must span a window; a beat is dropped
// once no later window needs it, so the next map enters while this one is still read.
// Latency 2 cycles from the beat that a tap needs, 1 beat per cycle on each side.
// No combinational path between ports.
// Model: popcheck.model.layers.Window
`default_nettype none

module popcheck_window #(
  parameter  int HEIGHT     = 4,
  parameter  int WIDTH      = 4,
  parameter  int CHANNELS   = 2,
  parameter  int KERNEL_H   = 3,
  parameter  int KERNEL_W   = 3,
  parameter  int STRIDE_H   = 1,
  parameter  int STRIDE_W   = 1,
  parameter  int DILATION_H = 1,
  parameter  int DILATION_W = 1,
  parameter  int PAD_TOP    = 1,
  parameter  int PAD_LEFT   = 1,
  parameter  int OUT_HEIGHT = 4,  // in windows; these two settle the bottom and right padding
  parameter  int OUT_WIDTH  = 4,
  parameter  int LANES      = 1,
  parameter  int TAPS_H     = 1,
  parameter  int TAPS_W     = 1,
  parameter  int IN_W       = 1,
  parameter  bit IN_SIGNED  = 0,
  parameter  bit TO_INTEGER = 1,  // the input is bipolar and the output is not
  parameter  int OUT_W      = 2,
  parameter  int ADDR_W     = 5,
  parameter  logic [CHANNELS*OUT_W-1:0] FILL = '0,
  localparam int TAPS       = TAPS_H * TAPS_W
) (
  input  wire                         clk,
  input  wire                         rst_n,

  input  wire  [LANES*IN_W-1:0]       s_axis_tdata,
  input  wire                         s_axis_tvalid,
  output logic                        s_axis_tready,

  output logic [TAPS*LANES*OUT_W-1:0] m_axis_tdata,
  output logic                        m_axis_tvalid,
  input  wire                         m_axis_tready
);
  if (CHANNELS % LANES != 0) begin : gen_check_lanes
    $error("popcheck_window: LANES must divide CHANNELS");
  end
  if (TAPS > 1 && (LANES != CHANNELS || TAPS_W != KERNEL_W ||
                   (TAPS_H != 1 && TAPS_H != KERNEL_H))) begin : gen_check_taps
    $error("popcheck_window: a beat carries one tap, a whole kernel row or the whole kernel");
  end

  // Positions count input beats from the start of the map that is being read.
  localparam int PIXEL = CHANNELS / LANES;
  localparam int ROW   = WIDTH * PIXEL;
  localparam int MAP   = HEIGHT * ROW;
  localparam int REACH = (HEIGHT + PAD_TOP + OUT_HEIGHT * STRIDE_H + KERNEL_H * DILATION_H) * ROW
                       + (WIDTH + PAD_LEFT + OUT_WIDTH * STRIDE_W + KERNEL_W * DILATION_W) * PIXEL;
  localparam int POS_W = $clog2(REACH + 2 ** ADDR_W) + 1;

  // From the fastest to the slowest: channel fold, tap column, tap row, window column and row.
  localparam logic [5*32-1:0] COUNTS = {
    32'(OUT_HEIGHT), 32'(OUT_WIDTH), 32'(KERNEL_H / TAPS_H), 32'(KERNEL_W / TAPS_W), 32'(PIXEL)
  };
  localparam logic [5*32-1:0] STEPS = {
    32'(STRIDE_H * ROW), 32'(STRIDE_W * PIXEL),
    32'(DILATION_H * ROW), 32'(DILATION_W * PIXEL), 32'd1
  };
  localparam logic [5*32-1:0] FIRSTS = {32'(-PAD_TOP * ROW), 32'(-PAD_LEFT * PIXEL), 96'd0};

  (* ram_style = "auto", no_rw_check *) logic [LANES*IN_W-1:0] ring [2**ADDR_W];
  logic [5*POS_W-1:0]      counters;
  logic signed [POS_W-1:0] fold, tap_column, tap_row, column, row;
  logic signed [POS_W-1:0] arrived;  // negative while rows that no window needs are still coming
  logic signed [POS_W-1:0] oldest;   // the first beat that is still needed
  logic [ADDR_W-1:0]       start, tail;
  logic [TAPS-1:0]         present;
  logic [4:0]              last;
  logic                    push, load, map_done;

  for (genvar i = 0; i < 5; i++) begin : gen_counter
    /* verilator lint_off PINCONNECTEMPTY */  // no memory is read ahead
    popcheck_counter #(
      .COUNT(COUNTS[i*32+:32]), .VALUE_W(POS_W), .FIRST(FIRSTS[i*32+:32]), .STEP(STEPS[i*32+:32])
    ) counter (
      .clk, .rst_n, .advance(load && &(last | 5'('1 << i))),
      .value(counters[i*POS_W+:POS_W]), .next(), .last(last[i])
    );
    /* verilator lint_on PINCONNECTEMPTY */
  end
  assign {row, column, tap_row, tap_column, fold} = counters;

  // Windows in the top padding come back to the first row, so it stays until they are done.
  assign oldest = row < 0               ? '0
                : row >= POS_W'(MAP)    ? POS_W'(MAP)
                : column < 0            ? row
                : column >= POS_W'(ROW) ? row + POS_W'(ROW)
                :                         row + column;

  assign s_axis_tready = arrived - oldest < POS_W'(2 ** ADDR_W);
  assign push          = s_axis_tvalid && s_axis_tready;
  assign map_done      = load && &last;

  // Even a tap of padding waits for its map to begin, or it would follow the last map out.
  /* verilator lint_off PINCONNECTEMPTY */  // `load` says all that is needed
  popcheck_stage stage (
    .clk, .rst_n, .load, .s_valid(arrived > 0 && &present), .s_ready(),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  always_ff @(posedge clk) begin
    if (push) ring[tail] <= s_axis_tdata;
    if (!rst_n) begin
      arrived <= '0;
      start   <= '0;
      tail    <= '0;
    end else begin
      arrived <= arrived + POS_W'(push) - (map_done ? POS_W'(MAP) : '0);
      if (map_done) start <= start + ADDR_W'(MAP);
      if (push) tail <= tail + 1'b1;
    end
  end

  for (genvar tap = 0; tap < TAPS; tap++) begin : gen_tap
    logic signed [POS_W-1:0] y, x, position;
    logic [ADDR_W-1:0]       address;
    logic [LANES*IN_W-1:0]   values;
    logic [LANES*OUT_W-1:0]  widened, fill;
    logic                    in_map, was_in_map;

    assign y            = row + tap_row + POS_W'(tap / TAPS_W * DILATION_H * ROW);
    assign x            = column + tap_column + POS_W'(tap % TAPS_W * DILATION_W * PIXEL);
    assign position     = y + x + fold;
    assign address      = start + ADDR_W'(position);
    assign in_map       = y >= 0 && y < POS_W'(MAP) && x >= 0 && x < POS_W'(ROW);
    assign present[tap] = !in_map || position < arrived;

    always_ff @(posedge clk) begin
      if (load) begin
        values     <= ring[address];
        fill       <= FILL[int'(fold)*LANES*OUT_W+:LANES*OUT_W];
        was_in_map <= in_map;
      end
    end

    popcheck_widen #(
      .LANES(LANES), .IN_W(IN_W), .OUT_W(OUT_W), .SIGNED(IN_SIGNED), .BIPOLAR(TO_INTEGER)
    ) widen (
      .values, .widened
    );
    assign m_axis_tdata[tap*LANES*OUT_W+:LANES*OUT_W] = was_in_map ? widened : fill;
  end
endmodule

`default_nettype wire
