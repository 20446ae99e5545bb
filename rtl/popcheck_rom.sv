// A constant memory, loaded from FILE: one word a line, in hex. A shallow or small one becomes
// logic, and any other block RAM.
// Latency 1 cycle; `word` holds while `read` is low.
`default_nettype none

module popcheck_rom #(
  parameter  int WORD_W = 8,
  parameter  int WORDS  = 4,
  /* verilator lint_off UNUSEDPARAM */  // only synthesis reads it
  parameter  bit BLOCK  = WORDS > 64 && WORDS * WORD_W > 2048,
  /* verilator lint_on UNUSEDPARAM */
  parameter  bit MERGE  = 0,  // register the address instead, so that the words merge with logic
  parameter      FILE   = "",
  localparam int ADDR_W = WORDS > 1 ? $clog2(WORDS) : 1
) (
  input  wire               clk,
  input  wire               read,
  input  wire  [ADDR_W-1:0] address,
  output logic [WORD_W-1:0] word
);
  (* rom_style = BLOCK ? "block" : "logic" *) logic [WORD_W-1:0] words [WORDS];

  // Giving the last address makes a simulator complain about a short file.
  /* verilator coverage_off */  // no design leaves FILE empty
  initial if (FILE != "") $readmemh(FILE, words, 0, WORDS - 1);
  /* verilator coverage_on */

  if (MERGE) begin : gen_merged
    // Read through constant addresses, or synthesis would move the register back to the data.
    logic [WORDS-1:0][WORD_W-1:0] constants;
    logic [ADDR_W-1:0]            held;

    for (genvar i = 0; i < WORDS; i++) begin : gen_word
      assign constants[i] = words[i];
    end
    always_ff @(posedge clk) if (read) held <= address;
    assign word = constants[WORDS > 1 ? held : '0];
  end else begin : gen_memory
    always_ff @(posedge clk) if (read) word <= words[address];
  end
endmodule

`default_nettype wire
