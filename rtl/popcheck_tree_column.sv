// Adds the number of ones among BITS bits to `base`, six bits an adder. Combinational.
`default_nettype none

module popcheck_tree_column #(
  parameter  int BITS     = 12,
  parameter  int BASE_MAX = 1,
  localparam int BASE_W   = BASE_MAX > 0 ? $clog2(BASE_MAX + 1) : 1,
  localparam int SUM_W    = $clog2(BASE_MAX + BITS + 1)
) (
  input  wire  [BASE_W-1:0] base,
  input  wire  [BITS-1:0]   bits,
  output logic [SUM_W-1:0]  sum
);
  localparam int ADDERS = (BITS + 5) / 6;

  for (genvar i = 0; i < ADDERS; i++) begin : gen_adder
    localparam int TAKEN = BITS - 6 * i < 6 ? BITS - 6 * i : 6;
    localparam int IN_W  = i == 0 ? BASE_W : $clog2(BASE_MAX + 6 * i + 1);
    localparam int OUT_W = $clog2(BASE_MAX + 6 * i + TAKEN + 1);
    // An even number of bits fills the carry input too.
    localparam int MORE  = TAKEN - 1 + TAKEN % 2;

    logic [IN_W-1:0]  so_far;
    logic [OUT_W-1:0] total;

    if (i == 0) begin : gen_first
      assign so_far = base;
    end else begin : gen_next
      assign so_far = gen_adder[i-1].total;
    end

    popcheck_tree_adder #(.BASE_W(IN_W), .MORE_W(MORE), .COUNT(1), .SUM_W(OUT_W)) adder (
      .base(so_far), .more(bits[6*i+:MORE]), .carry(MORE < TAKEN && bits[6*i+TAKEN-1]), .sum(total)
    );
  end
  assign sum = gen_adder[ADDERS-1].total;
endmodule

`default_nettype wire
