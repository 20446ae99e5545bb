// Halves the lanes that a PE must count, where its weights are a function of few bits.
// Three lanes agree in a number of places that is one lane worth 1 (the parity of the inputs
// against that of the weights) plus one lane worth 2 (the first input against a new weight). That
// weight depends on two XORs of inputs, which all PEs share, and on the weight address: one LUT.
// The lanes worth 1 go round again until two at most are left. Combinational.
`default_nettype none

module popcheck_tree_share #(
  parameter  int LANES = 9,
  localparam int TWOS  = (LANES - 1) / 2
) (
  input  wire  [LANES-1:0] inputs,
  input  wire  [LANES-1:0] weights,
  output logic [TWOS-1:0]  twos_inputs,
  output logic [TWOS-1:0]  twos_weights,
  output logic [1:0]       ones           // whether each of the last lanes agrees
);
  /* verilator coverage_off */  // these run only at elaboration
  function automatic int lanes_in(int round);
    lanes_in = LANES;
    for (int i = 0; i < round; i++) lanes_in = lanes_in / 3 + lanes_in % 3;
  endfunction

  function automatic int rounds_until(int left);
    rounds_until = 0;
    while (lanes_in(rounds_until) > left) rounds_until = rounds_until + 1;
  endfunction
  /* verilator coverage_on */

  localparam int ROUNDS = rounds_until(2);

  for (genvar r = 0; r <= ROUNDS; r++) begin : gen_round
    localparam int N = lanes_in(r);

    logic [N-1:0] x, w;

    if (r == 0) begin : gen_first
      assign {x, w} = {inputs, weights};
    end else begin : gen_next
      localparam int T    = lanes_in(r - 1) / 3;
      localparam int DONE = (LANES - lanes_in(r - 1)) / 2;

      logic [T-1:0] x0, x1, x2, w0, w1, w2;

      assign {x2, x1, x0} = gen_round[r-1].x[3*T-1:0];
      assign {w2, w1, w0} = gen_round[r-1].w[3*T-1:0];
      // The lanes left over go first, so that the tree stays shallow.
      assign x = N'({x0 ^ x1 ^ x2, gen_round[r-1].x} >> 3 * T);
      assign w = N'({w0 ^ w1 ^ w2, gen_round[r-1].w} >> 3 * T);
      assign twos_inputs[DONE+:T]  = x0;
      assign twos_weights[DONE+:T] = w0 ^ ((x0 ^ x1) ^ (w0 ^ w1)) & ((x0 ^ x2) ^ (w0 ^ w2));
    end
  end

  logic [lanes_in(ROUNDS)-1:0] agree;

  assign agree = gen_round[ROUNDS].x ~^ gen_round[ROUNDS].w;
  assign ones  = 2'(agree);
endmodule

`default_nettype wire
