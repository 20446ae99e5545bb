// One function behind each style of interface: four UINT4 values in, and two INT8 sums out.
// Word 0 of fault.hex picks a fault; 0 is none.
`include "include/faults.vh"
`define FAULT reg [7:0] setting [0:0]; initial $readmemh("fault.hex", setting); wire [7:0] fault = setting[0];

module sums (input [15:0] x, output [15:0] y);
    assign y[7:0] = x[3:0] - 2 * x[7:4] + x[15:12];
    assign y[15:8] = -x[3:0] + x[7:4] - 2 * x[11:8];
endmodule

module valid_only (input clk, rst, input [15:0] data_in, input valid_in, output reg [15:0] data_out, output reg valid_out);
    `FAULT
    reg [15:0] x;
    reg busy;
    wire [15:0] y;
    sums core (x, y);
    always @(posedge clk) begin
        if (!(fault == `NEEDS_A_GAP && busy)) x <= data_in;
        busy <= valid_in && !rst;
        valid_out <= !rst && (busy || fault == `LATE_BEAT && valid_out && data_out[2:0] == 0);
        if (busy) data_out <= y;
        else data_out <= ~data_out;
    end
endmodule

// Done stays high until the next start.
module start_done (input clock, reset_n, start, input [3:0] a, b, c, d, output reg done, output reg [7:0] out0, out1);
    `FAULT
    reg [3:0] left;
    wire [15:0] y;
    sums core ({d, c, b, a}, y);
    always @(posedge clock) begin
        left <= !reset_n ? 0 : start ? 3 + a[1:0] : left - (left != 0);
        if (!reset_n || start) done <= 0;
        else if (left == (fault == `EARLY_DONE ? 2 : 1)) done <= !(fault == `NO_DONE && d == 9);
        if (left == 1) {out1, out0} <= y;
    end
endmodule

// It starts every second cycle. One output comes a cycle before the other, which comes with done.
module hls (
    input ap_clk, ap_rst, ap_start, output ap_done, ap_idle, ap_ready,
    input [15:0] x, input x_ap_vld,
    output [7:0] y_0, output y_0_ap_vld, output [7:0] y_1, output y_1_ap_vld
);
    `FAULT
    reg [3:0] stage;
    reg [15:0] first, second, third;
    wire [15:0] y;
    sums core (x, y);
    assign ap_ready = (ap_start || fault == `IGNORES_START) && !stage[0] && (x_ap_vld || fault == `IGNORES_VALID);
    assign ap_idle = !ap_start && stage == 0;
    always @(posedge ap_clk) begin
        stage <= ap_rst ? 0 : {stage[2:0], ap_ready};
        {third, second, first} <= {second, first, y};
    end
    assign {y_0_ap_vld, y_0, y_1_ap_vld, y_1} = {stage[1], second[7:0], stage[2], third[15:8]};
    assign ap_done = stage[2] && !(fault == `NO_DONE && y_1 == 3) || fault == `LATE_BEAT && stage[3];
endmodule

module first_sum (input [15:0] x, output signed [7:0] y);
    `FAULT
    wire [15:0] both;
    sums core (x, both);
    assign y = {both[7] && fault != `WIDE_CUT, both[6:0]};
endmodule

module spread (input clk, input [7:0] in_3, in_2, in_1, in_0, output reg [15:0] out_0, out_1);
    `FAULT
    reg [15:0] x, held;
    wire [15:0] y;
    sums core (x, y);
    always @(posedge clk) begin
        x <= {in_3[3:0], in_2[3:0], in_1[3:0], in_0[3:0]};
        held <= y;
        out_0 <= {{8{held[7] && fault != `WIDE_CUT}}, held[7:0]};
        out_1 <= fault == `MISALIGNED ? $signed(y[15:8]) : $signed(held[15:8]);
    end
endmodule

// Two beats in and two out. A register at 4 is added to the sums, and a reset clears it.
module kept (
    input aclk, aresetn,
    input [3:0] s_axi_awaddr, input s_axi_awvalid, output s_axi_awready,
    input [31:0] s_axi_wdata, input [3:0] s_axi_wstrb, input s_axi_wvalid, output s_axi_wready,
    output [1:0] s_axi_bresp, output reg s_axi_bvalid, input s_axi_bready,
    input [15:0] s_axis_tdata, input [1:0] s_axis_tkeep, s_axis_tstrb, input s_axis_tvalid, s_axis_tlast, output s_axis_tready,
    output [15:0] m_axis_tdata, output [1:0] m_axis_tkeep, output m_axis_tvalid, m_axis_tlast, input m_axis_tready
);
    `FAULT
    reg [7:0] bias;
    reg [15:0] x;
    reg [1:0] left;
    wire [15:0] y;
    sums core (x, y);
    wire write = s_axi_awvalid && (s_axi_wvalid || fault == `IGNORES_VALID) && !s_axi_bvalid;
    wire [7:0] given = {s_axis_tdata[11:8], s_axis_tdata[3:0]} & {8{&{s_axis_tkeep, s_axis_tstrb}}};
    wire signed [7:0] sum = (left[1] ? y[7:0] : y[15:8]) + bias;
    assign {s_axi_awready, s_axi_wready, s_axi_bresp} = {write, write, fault == `WRITE_ERROR, 1'b0};
    assign {s_axis_tready, m_axis_tvalid, m_axis_tlast} = {left == 0, left != 0, left == 1};
    assign {m_axis_tdata, m_axis_tkeep} = {{8{sum[7]}}, sum, fault != `NO_TKEEP, 1'b1};
    always @(posedge aclk) begin
        s_axi_bvalid <= aresetn && fault != `NO_RESPONSE && (write || s_axi_bvalid && !s_axi_bready);
        if (!aresetn) bias <= 0;
        else if (write && s_axi_awaddr == 4 && s_axi_wstrb[0]) bias <= s_axi_wdata[7:0];
        if (s_axis_tvalid && s_axis_tready) x <= {given, x[15:8]};
        if (!aresetn) left <= 0;
        else if (s_axis_tready) left <= s_axis_tvalid && s_axis_tlast ? 2 : 0;
        else left <= left - m_axis_tready;
    end
endmodule

// The two biases outlast a reset.
module written (
    input clk, rst, en, cfg_we, input cfg_addr, input [7:0] cfg_data,
    input [15:0] x, input x_valid, output reg [15:0] y, output reg y_valid
);
    `FAULT
    reg [7:0] bias [0:1];
    initial {bias[0], bias[1]} = 0;
    reg [7:0] early [0:0];
    initial begin
        $readmemh("fault.hex", early);
        if (early[0] == `BAD_PARAMETER) $error("bad parameter");
    end
    wire [15:0] sum;
    sums core (x, sum);
    always @(posedge clk) begin
        if (cfg_we || fault == `IGNORES_VALID) bias[cfg_addr] <= cfg_data;
        y <= {sum[15:8] + bias[1], sum[7:0] + bias[0]};
        y_valid <= x_valid && en && !rst;
        if (!rst && x_valid && x == 16'hffff && fault == `ASSERTS) begin $write("."); $error("all %0d", 1); end
        if (!rst && x_valid && x == 16'hffff && fault == `FATAL) $fatal(1, "all %0d", 1);
        if (rst && fault == `LOUD_RESET) $error("in reset");
    end
endmodule
