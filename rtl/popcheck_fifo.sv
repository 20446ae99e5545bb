// Holds up to DEPTH beats: DEPTH - 1 in a memory and one in its read register. A DEPTH of 1
// acts as one of 2, and both give a beat in every second cycle at most.
// Latency 2 cycles, 1 beat per cycle. No combinational path between ports.
// Model: the identity.
`default_nettype none

module popcheck_fifo #(
  parameter  int DATA_W = 8,
  parameter  int DEPTH  = 4,
  localparam int WORDS  = DEPTH > 1 ? DEPTH - 1 : 1,
  localparam int ADDR_W = WORDS > 1 ? $clog2(WORDS) : 1,
  localparam int USED_W = $clog2(WORDS + 1)
) (
  input  wire               clk,
  input  wire               rst_n,

  input  wire  [DATA_W-1:0] s_axis_tdata,
  input  wire               s_axis_tvalid,
  output logic              s_axis_tready,

  output logic [DATA_W-1:0] m_axis_tdata,
  output logic              m_axis_tvalid,
  input  wire               m_axis_tready
);
  if (DEPTH < 1) begin : gen_check_depth
    $error("popcheck_fifo: DEPTH must be at least 1");
  end

  // A word is never read while it is written, so synthesis needs no bypass.
  (* ram_style = "auto", no_rw_check *) logic [DATA_W-1:0] words [WORDS];
  logic [ADDR_W-1:0] head, tail;
  logic [USED_W-1:0] used;
  logic              push, pop;

  assign s_axis_tready = used != USED_W'(WORDS);
  assign push          = s_axis_tvalid && s_axis_tready;
  assign pop           = used != '0 && (!m_axis_tvalid || m_axis_tready);

  always_ff @(posedge clk) begin
    if (pop) m_axis_tdata <= words[head];
    if (push) words[tail] <= s_axis_tdata;

    if (!rst_n) begin
      head          <= '0;
      tail          <= '0;
      used          <= '0;
      m_axis_tvalid <= 1'b0;
    end else begin
      if (pop) head <= head == ADDR_W'(WORDS - 1) ? '0 : head + 1'b1;
      if (push) tail <= tail == ADDR_W'(WORDS - 1) ? '0 : tail + 1'b1;
      used          <= used + USED_W'(push) - USED_W'(pop);
      m_axis_tvalid <= pop || (m_axis_tvalid && !m_axis_tready);
    end
  end
endmodule

`default_nettype wire
