// A constant memory, loaded from FILE: one word a line, in hex. Synthesis turns it into logic or
// block RAM, as its size suggests.
// Latency 1 cycle; `word` holds while `read` is low.
`default_nettype none

module popcheck_rom #(
  parameter  int WORD_W = 8,
  parameter  int WORDS  = 4,
  parameter      FILE   = "",
  localparam int ADDR_W = WORDS > 1 ? $clog2(WORDS) : 1
) (
  input  wire               clk,
  input  wire               read,
  input  wire  [ADDR_W-1:0] address,
  output logic [WORD_W-1:0] word
);
  logic [WORD_W-1:0] words [WORDS];

  // Giving the last address makes a simulator complain about a short file.
  initial if (FILE != "") $readmemh(FILE, words, 0, WORDS - 1);

  always_ff @(posedge clk) if (read) word <= words[address];
endmodule

`default_nettype wire
