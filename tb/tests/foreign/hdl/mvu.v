/* A matrix-vector unit with FINN's ports, in a style that is not popcheck's: Verilog-2001, delays,
 * loose widths, a registered reset, and readies that depend on the valids.
 * 4 rows, 6 columns, PE 2, SIMD 3. Inputs and outputs are UINT2, and weights INT2. */
`timescale 1ns/100ps
`include "faults.vh"

module mvu (
    ap_clk, ap_clk2x, ap_rst_n, enable,
    in0_V_TDATA, in0_V_TVALID, in0_V_TREADY,
    in1_V_TDATA, in1_V_TVALID, in1_V_TREADY,
    out0_V_TDATA, out0_V_TVALID, out0_V_TREADY, out0_V_TLAST
);
    parameter PE = 1, SIMD = 1, THRESHOLDS = "none";

    input ap_clk, ap_clk2x, ap_rst_n, enable;
    input [(SIMD*2+7)/8*8-1:0] in0_V_TDATA;
    input [(PE*SIMD*2+7)/8*8-1:0] in1_V_TDATA;
    input in0_V_TVALID, in1_V_TVALID, out0_V_TREADY;
    output in0_V_TREADY, in1_V_TREADY, out0_V_TVALID, out0_V_TLAST;
    output [7:0] out0_V_TDATA;

    reg [7:0] setting [0:0];
    reg signed [7:0] steps [11:0];
    initial $readmemh("fault.hex", setting);
    initial $readmemh(THRESHOLDS, steps, 0, 11);
    wire [7:0] fault = setting[0];

    reg [1:0] rst_q;
    wire rst = rst_q[1] || rst_q[0];
    always @(posedge ap_clk) rst_q <= #1 {rst_q[0], !ap_rst_n};

    reg sf, nf, started, dead;
    reg [7:0] vector [0:1];
    reg signed [7:0] acc [0:PE-1];
    reg [4:0] queue [0:`DEPTH-1];
    reg [3:0] wr, rd, booked;
    reg [7:0] idle;
    reg [15:0] kept [0:3];
    reg [3:0] seen;
    initial queue[0] = 0;

    wire [3:0] used = wr - rd;
    wire open = enable && !rst && !dead && booked < `DEPTH;
    wire have = nf || in0_V_TVALID;
    wire step = open && have && in1_V_TVALID;
    wire again = fault == `FIRST_DOUBLED && !started;
    wire late = fault == `LATE_BEAT && started && idle == 200;
    wire put = sf && (step || fault == `WEIGHT_STALL && open && have) || late;
    wire get = used != 0 && (out0_V_TREADY || fault == `DROPS_RESULT);
    wire [7:0] x = nf ? vector[sf] : in0_V_TDATA;
    wire [15:0] w = fault == `KEEPS_WEIGHTS && seen[{nf, sf}] ? kept[{nf, sf}] : in1_V_TDATA;
    wire [4:0] head = queue[rd % `DEPTH];

    assign #1 in0_V_TREADY = step && !nf && !again;
    assign #1 in1_V_TREADY = step;
    assign out0_V_TVALID = used != 0 && (fault != `WAITS_ON_READY || out0_V_TREADY)
        || fault == `LOUD_RESET && !ap_rst_n;
    assign out0_V_TDATA = {{4{head[3]}}, head[3:0]};
    assign out0_V_TLAST = head[4] && fault != `NO_TLAST;

    integer p, s, sum;
    reg [3:0] levels;
    always @(posedge ap_clk) begin
        levels = 0;
        for (p = 0; p < PE; p = p + 1) begin
            sum = acc[p];
            for (s = 0; s < SIMD; s = s + 1)
                sum = sum + $signed(w[(p*SIMD+s)*2 +: 2]) * $signed({1'b0, x[s*2 +: 2]});
            if (fault == `READS_PADDING) sum = sum + x[7];
            for (s = 0; s < 3; s = s + 1)
                if (sum > steps[(nf*PE+p)*3+s] || sum == steps[(nf*PE+p)*3+s] && fault != `STRICT_COMPARE)
                    levels[p*2 +: 2] = levels[p*2 +: 2] + 1;
            if (rst) acc[p] <= #1 0;
            else if (step) acc[p] <= #1 sf && !(fault == `FIRST_FRAME && nf) ? 0 : sum;
        end
        if (step && !nf) vector[sf] <= #1 in0_V_TDATA;
        if (step) kept[{nf, sf}] <= #1 w;
        if (put) queue[wr % `DEPTH] <= #1 {nf, late ? 4'b0 : levels};

        if (rst) {sf, nf, started, dead, wr, rd, booked, idle, seen} <= #1 0;
        else begin
            if (step) {started, nf, sf} <= #1 {1'b1, {nf, sf} + 2'd1};
            if (step) seen[{nf, sf}] <= #1 1;
            wr <= #1 wr + put;
            rd <= #1 rd + get;
            // The faulty count has one bit too few on its way down.
            booked <= #1 fault == `FULL_DEADLOCK && booked[3] ? booked : booked + put - get;
            idle <= #1 have ? 0 : idle + (idle != 255);
            if (fault == `SLOW_DEADLOCK && idle == 15 && sf) dead <= #1 1;
        end
    end
endmodule
