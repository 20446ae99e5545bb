// Recodes each lane as an integer of OUT_W bits with the same value. Combinational.
`default_nettype none

module popcheck_widen #(
  parameter int LANES   = 2,
  parameter int IN_W    = 1,
  parameter int OUT_W   = 2,
  parameter bit SIGNED  = 0,
  parameter bit BIPOLAR = 1   // a 0 stands for -1
) (
  input  wire  [LANES*IN_W-1:0]  values,
  output logic [LANES*OUT_W-1:0] widened
);
  if (IN_W == OUT_W) begin : gen_same
    assign widened = values;
  end else begin : gen_wider
    always_comb begin
      for (int i = 0; i < LANES; i++) begin
        widened[i*OUT_W+:OUT_W] = BIPOLAR ? (values[i] ? OUT_W'(1) : {OUT_W{1'b1}})
                                : SIGNED  ? OUT_W'($signed(values[i*IN_W+:IN_W]))
                                :           OUT_W'(values[i*IN_W+:IN_W]);
      end
    end
  end
endmodule

`default_nettype wire
