// An array that the bench shares with Python. Verilator's is viewed in place at `address`. Other
// simulators pass the first `count` words through a file whenever `transfer` changes.
`default_nettype none

module popcheck_tb_buffer #(
  parameter int WORD_W  = 8,  // 8, 16, 32 or a multiple of 64
  parameter int ROWS    = 16,
  parameter int COLUMNS = 1,
  parameter bit INPUT   = 0   // Python writes it
) ();
  logic [WORD_W-1:0] words [ROWS][COLUMNS] /* verilator public_flat_rw */;

`ifdef VERILATOR
  longint address /* verilator public_flat_rd */;
  int     bytes   /* verilator public_flat_rd */ = WORD_W / 8 * ROWS * COLUMNS;

  initial address = $c64("reinterpret_cast<QData>(&", words, ")");
`else
  int    transfer = 0, count = 0;
  string file;

  always @(transfer) begin
    if (count > 0 && $value$plusargs("popcheck_transfer=%s", file)) begin
      if (INPUT) $readmemh(file, words, 0, count - 1);
      else $writememh(file, words, 0, count - 1);
    end
  end
`endif
endmodule

`default_nettype wire
