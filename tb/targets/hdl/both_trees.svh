// A tree beside its stand-in. Where the two differ on either output, it gives one lane too many or
// too few, which the bench sees as a wrong popcount.
module popcheck_tree #(
  parameter int LANES    = 32,
  parameter bit SHARE    = 0,
  parameter int COUNT_W  = 6,
  parameter int PIPELINE = 0
) (
  input  wire                clk,
  input  wire  [PIPELINE:0]  load,
  input  wire  [LANES-1:0]   inputs,
  input  wire  [LANES-1:0]   weights,
  output logic [COUNT_W-1:0] count,
  output logic               carry
);
  logic [COUNT_W-1:0] real_count;
  logic               real_carry, sum_carry;

  popcheck_tb_real_tree #(
    .LANES(LANES), .SHARE(SHARE), .COUNT_W(COUNT_W), .PIPELINE(PIPELINE)
  ) tree (.clk, .load, .inputs, .weights, .count(real_count), .carry(real_carry));
  popcheck_tree_sum #(
    .LANES(LANES), .SHARE(SHARE), .COUNT_W(COUNT_W), .PIPELINE(PIPELINE)
  ) sum (.clk, .load, .inputs, .weights, .count, .carry(sum_carry));

  assign carry = sum_carry ^ (real_count != count || real_carry != sum_carry);
endmodule
