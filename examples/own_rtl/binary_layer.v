// A binarized layer with FINN's ports: 16 inputs, 8 a beat, and 4 neurons, all in one beat out.
// A neuron fires when more inputs agree with its weights than its threshold.
module binary_layer (
    input            ap_clk,
    input            ap_rst_n,
    input      [7:0] in0_V_TDATA,
    input            in0_V_TVALID,
    output           in0_V_TREADY,
    output reg [7:0] out_V_TDATA,
    output reg       out_V_TVALID,
    input            out_V_TREADY
);
    reg [15:0] weights    [0:3];
    reg [4:0]  thresholds [0:3];
    initial $readmemh("weights.hex", weights);
    initial $readmemh("thresholds.hex", thresholds);

    reg [7:0] first_half;
    reg       second;
    wire      take = in0_V_TVALID && in0_V_TREADY;
    assign in0_V_TREADY = !out_V_TVALID || out_V_TREADY;

    function [4:0] ones(input [15:0] bits);
        integer i;
        begin
            ones = 0;
            for (i = 0; i < 16; i = i + 1) ones = ones + bits[i];
        end
    endfunction

    integer n;
    always @(posedge ap_clk) begin
        if (out_V_TREADY) out_V_TVALID <= 0;
        if (take) begin
            first_half <= in0_V_TDATA;
            second <= !second;
            out_V_TVALID <= second;
            out_V_TDATA <= 0;
            for (n = 0; n < 4; n = n + 1)
                out_V_TDATA[n] <= ones({in0_V_TDATA, first_half} ~^ weights[n]) > thresholds[n];
        end
        if (!ap_rst_n) {second, out_V_TVALID} <= 0;
    end
endmodule
