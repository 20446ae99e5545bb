// The tree's first level. Lanes i, TRIPLES + i and 2 * TRIPLES + i agree in ones[i] + 2 * twos[i]
// places: two six-input LUTs. Combinational.
`default_nettype none

// Merged with its neighbours, this logic is mapped for depth and takes a third more LUTs.
(* keep_hierarchy *)
module popcheck_tree_triples #(
  parameter int TRIPLES = 10
) (
  input  wire  [3*TRIPLES-1:0] inputs,
  input  wire  [3*TRIPLES-1:0] weights,
  output logic [TRIPLES-1:0]   ones,
  output logic [TRIPLES-1:0]   twos
);
  logic [TRIPLES-1:0] a, b, c;

  assign {c, b, a} = inputs ~^ weights;
  assign ones      = a ^ b ^ c;
  assign twos      = a & b | a & c | b & c;
endmodule

`default_nettype wire
