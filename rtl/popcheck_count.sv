// Adds up SIZE unsigned values. Bits go to short columns of the compressor tree, joined by adders
// that each take one more bit as their carry. Combinational.
`default_nettype none

module popcheck_count #(
  parameter int SIZE  = 20,
  parameter int IN_W  = 1,
  parameter int SUM_W = 5
) (
  input  wire  [SIZE*IN_W-1:0] values,
  output logic [SUM_W-1:0]     sum
);
  if (IN_W == 1 && SIZE > 31) begin : gen_halves
    localparam int LOW = (SIZE - 1) / 2, HIGH = SIZE - 1 - LOW;
    localparam int LOW_W = $clog2(LOW + 1), HIGH_W = $clog2(HIGH + 1);

    logic [LOW_W-1:0]  low;
    logic [HIGH_W-1:0] high;

    popcheck_count #(.SIZE(LOW), .SUM_W(LOW_W)) count_low (.values(values[1+:LOW]), .sum(low));
    popcheck_count #(.SIZE(HIGH), .SUM_W(HIGH_W)) count_high (
      .values(values[1+LOW+:HIGH]), .sum(high)
    );
    popcheck_tree_adder #(.BASE_W(HIGH_W), .MORE_W(LOW_W), .COUNT(0), .SUM_W(SUM_W)) adder (
      .base(high), .more(low), .carry(values[0]), .sum
    );
  end else if (IN_W == 1 && SIZE > 1) begin : gen_column
    popcheck_tree_column #(.BITS(SIZE - 1), .BASE_MAX(1)) column (
      .base(values[0]), .bits(values[SIZE-1:1]), .sum
    );
  end else begin : gen_plain
    always_comb begin
      sum = '0;
      for (int i = 0; i < SIZE; i++) sum = sum + SUM_W'(values[i*IN_W+:IN_W]);
    end
  end
endmodule

`default_nettype wire
