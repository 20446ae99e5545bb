/* Two layers of truth tables with LogicNets' ports: two registers and no handshake. The input is
 * wider than 2,048 bits, and `do` is a keyword in SystemVerilog but not here. */
`include "include/faults.vh"

module net (input [2048:0] M0, input clk, input rst, output [1:0] M2);
    reg [7:0] setting [0:0];
    reg [7:0] tables [4:0];
    initial $readmemh("fault.hex", setting);
    initial $readmemh("tables.hex", tables);

    reg [2048:0] M0w;
    reg [2:0] M1;
    wire top = M0w[2048] && setting[0] != `WIDE_CUT;
    wire [2:0] do = {
        tables[2][{top, M0w[1000], M0w[1]}],
        tables[1][{M0w[70], M0w[64], M0w[63]}],
        tables[0][M0w[2:0]]
    };
    wire [2:0] M1w = {M1[2:1], setting[0] == `MISALIGNED ? do[0] : M1[0]};

    always @(posedge clk) begin
        M0w <= rst ? 0 : M0;
        M1 <= rst ? 0 : do;
    end
    assign M2 = {tables[4][M1w], tables[3][M1w]};
endmodule
