// Joins a design's streams to a serial line, with each beat's lowest byte first. A UART cannot be
// told to wait, so this holds a whole frame, and the host sends the next once it has the answer.
// `rst_n` is low after power-up and during a break, with which the host can start afresh.
`default_nettype none

module popcheck_uart #(
  parameter int CYCLES    = 12,  // in a bit
  parameter int FRAME     = 4,   // bytes, of input
  parameter int IN_BYTES  = 2,   // in a beat
  parameter int OUT_BYTES = 2
) (
  input  wire                    clk,
  input  wire                    uart_rx,
  output logic                   uart_tx,
  output logic                   rst_n,

  output logic [8*IN_BYTES-1:0]  m_axis_tdata,
  output logic                   m_axis_tvalid,
  input  wire                    m_axis_tready,

  input  wire  [8*OUT_BYTES-1:0] s_axis_tdata,
  input  wire                    s_axis_tvalid,
  output logic                   s_axis_tready
);
  /* verilator lint_off PROCASSINIT */  // the bitstream gives this value, before any reset
  logic [7:0] age = '0;  // an iCE40's block RAM gives wrong words for its first few microseconds
  /* verilator lint_on PROCASSINIT */
  logic [7:0] received, held, answer;
  logic       received_valid, held_valid, held_ready, answer_valid, answer_ready, held_low;

  always_ff @(posedge clk) if (!age[7]) age <= age + 1'b1;
  assign rst_n = age[7] && !held_low;

  popcheck_uart_rx #(.CYCLES(CYCLES)) receiver (
    .clk, .rst_n(age[7]), .line(uart_rx), .data(received), .valid(received_valid), .held_low
  );

  /* verilator lint_off PINCONNECTEMPTY */  // it is never full
  popcheck_fifo #(.DATA_W(8), .DEPTH(FRAME + 1)) frame (
    .clk, .rst_n,
    .s_axis_tdata(received), .s_axis_tvalid(received_valid), .s_axis_tready(),
    .m_axis_tdata(held), .m_axis_tvalid(held_valid), .m_axis_tready(held_ready)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_width #(
    .VALUE_W(8), .LENGTH(IN_BYTES), .S_LANES(1), .M_LANES(IN_BYTES), .WORD(IN_BYTES)
  ) to_beats (
    .clk, .rst_n,
    .s_axis_tdata(held), .s_axis_tvalid(held_valid), .s_axis_tready(held_ready),
    .m_axis_tdata, .m_axis_tvalid, .m_axis_tready
  );

  popcheck_width #(
    .VALUE_W(8), .LENGTH(OUT_BYTES), .S_LANES(OUT_BYTES), .M_LANES(1), .WORD(OUT_BYTES)
  ) to_bytes (
    .clk, .rst_n,
    .s_axis_tdata, .s_axis_tvalid, .s_axis_tready,
    .m_axis_tdata(answer), .m_axis_tvalid(answer_valid), .m_axis_tready(answer_ready)
  );

  popcheck_uart_tx #(.CYCLES(CYCLES)) sender (
    .clk, .rst_n,
    .s_axis_tdata(answer), .s_axis_tvalid(answer_valid), .s_axis_tready(answer_ready),
    .line(uart_tx)
  );
endmodule

`default_nettype wire
