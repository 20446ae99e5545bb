// What the vendors' LUT cells do, for RTL built with --primitives: I0 is the lowest address bit.
module LUT6 #(parameter logic [63:0] INIT = '0) (input I0, I1, I2, I3, I4, I5, output O);
  assign O = INIT[{I5, I4, I3, I2, I1, I0}];
endmodule

module SB_LUT4 #(parameter logic [15:0] LUT_INIT = '0) (input I0, I1, I2, I3, output O);
  assign O = LUT_INIT[{I3, I2, I1, I0}];
endmodule
