// Takes a row of S_BEATS beats, and gives M_BEATS beats that are picked from it. A beat has PARTS
// parts of PART_W bits. Line n of FILE serves beat n out. From its low end, each part has the place
// that it is picked from: first the part, then the beat.
// It holds two rows, so the next one enters while this one is read.
// Latency 2 cycles from a row's last beat, 1 beat per cycle on each side.
// No combinational path between ports.
// Model: popcheck.model.layers.Gather
`default_nettype none

module popcheck_gather #(
  parameter  int S_BEATS = 3,
  parameter  int M_BEATS = 5,
  parameter  int PARTS   = 2,
  parameter  int PART_W  = 2,
  parameter      FILE    = "",
  localparam int SLOT_W  = $clog2(PARTS),
  localparam int BEAT_W  = S_BEATS > 1 ? $clog2(S_BEATS) : 1,
  localparam int ADDR_W  = $clog2(2 * S_BEATS),
  localparam int PLACE_W = SLOT_W + BEAT_W
) (
  input  wire                     clk,
  input  wire                     rst_n,

  input  wire  [PARTS*PART_W-1:0] s_axis_tdata,
  input  wire                     s_axis_tvalid,
  output logic                    s_axis_tready,

  output logic [PARTS*PART_W-1:0] m_axis_tdata,
  output logic                    m_axis_tvalid,
  input  wire                     m_axis_tready
);
  (* ram_style = "auto", no_rw_check *) logic [PARTS*PART_W-1:0] rows [2*S_BEATS];
  logic [(M_BEATS > 1 ? $clog2(M_BEATS) : 1)-1:0] next_read;
  logic [PARTS*PLACE_W-1:0]                       places;
  logic [ADDR_W-1:0]                              tail, start;
  logic [1:0]                                     held;  // whole rows
  logic                                           push, load, last_read, row_in, row_out;

  assign s_axis_tready = !held[1];
  assign push          = s_axis_tvalid && s_axis_tready;
  assign row_in        = push && (tail == ADDR_W'(S_BEATS - 1) || tail == ADDR_W'(2 * S_BEATS - 1));
  assign row_out       = load && last_read;

  always_ff @(posedge clk) begin
    if (push) rows[tail] <= s_axis_tdata;
    held <= rst_n ? held + 2'(row_in) - 2'(row_out) : '0;
  end

  /* verilator lint_off PINCONNECTEMPTY */  // each counter serves one purpose
  popcheck_counter #(.COUNT(2 * S_BEATS)) writes (
    .clk, .rst_n, .advance(push), .value(tail), .next(), .last()
  );
  popcheck_counter #(.COUNT(M_BEATS)) reads (
    .clk, .rst_n, .advance(load), .value(), .next(next_read), .last(last_read)
  );
  popcheck_counter #(.COUNT(2), .VALUE_W(ADDR_W), .STEP(S_BEATS)) banks (
    .clk, .rst_n, .advance(row_out), .value(start), .next(), .last()
  );
  popcheck_stage stage (
    .clk, .rst_n, .load, .s_valid(held != '0), .s_ready(),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_rom #(.WORD_W(PARTS * PLACE_W), .WORDS(M_BEATS), .FILE(FILE)) memory (
    .clk, .read(load || !rst_n), .address(next_read), .word(places)
  );

  for (genvar part = 0; part < PARTS; part++) begin : gen_part
    logic [PARTS*PART_W-1:0] beat;

    always_ff @(posedge clk) begin
      if (load) beat <= rows[start+ADDR_W'(places[part*PLACE_W+SLOT_W+:BEAT_W])];
    end

    if (PARTS == 1) begin : gen_whole
      assign m_axis_tdata = beat;
    end else begin : gen_slot
      logic [SLOT_W-1:0] slot;

      always_ff @(posedge clk) if (load) slot <= places[part*PLACE_W+:SLOT_W];
      assign m_axis_tdata[part*PART_W+:PART_W] = beat[int'(slot)*PART_W+:PART_W];
    end
  end
endmodule

`default_nettype wire
