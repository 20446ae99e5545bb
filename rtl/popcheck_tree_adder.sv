// base + more + carry: one small adder of the compressor tree. With COUNT, `more` stands for the
// number of ones among its bits. Five such bits and one of `base` fit the six-input LUT that
// drives each position of a carry chain, so three LUTs swallow six bits. Combinational.
`default_nettype none

module popcheck_tree_adder #(
  parameter int BASE_W = 3,
  parameter int MORE_W = 5,
  parameter bit COUNT  = 1,
  parameter int SUM_W  = 4
) (
  input  wire  [BASE_W-1:0] base,
  input  wire  [MORE_W-1:0] more,
  input  wire               carry,
  output logic [SUM_W-1:0]  sum
);
  if (COUNT && MORE_W > 5) begin : gen_check_more_w
    $error("popcheck_tree_adder: counts at most 5 bits");
  end

  // Written as gates, because a sum would take a carry chain of its own.
  function automatic logic [2:0] ones(logic [4:0] five);
    ones = '0;
    for (int i = 0; i < 5; i++) ones = ones ^ ({&ones[1:0], ones[0], 1'b1} & {3{five[i]}});
  endfunction

  logic [SUM_W-1:0] addend;
  logic             unused;

  // a - ~b is a + b + 1, and the extra low position turns that 1 into `carry`. Synthesis keeps a
  // difference as one carry chain with `base` on its direct inputs. Given a sum, it swaps the
  // operands, or merges neighbouring adders into full adders that take a third more LUTs.
  // `carry` goes on one side only: iCE40 cannot route one net to both inputs of a carry cell.
  assign addend        = COUNT ? SUM_W'(ones(5'(more))) : SUM_W'(more);
  assign {sum, unused} = {SUM_W'(base), carry} - ~{addend, 1'b0};
endmodule

`default_nettype wire
