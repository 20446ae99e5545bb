// Three binarized layers on streams, with a register after the first: 8 > 6 > 4 > 2.
// Word 0 of fault.hex picks the layer that has `>` for `>=` on one channel, counting from 1.
module dense #(parameter N = 1, M = 1, SIMD = 1, INDEX = 0, FILE = "") (
    input clk, rst_n,
    input [SIMD-1:0] s_tdata, input s_tvalid, output s_tready,
    output [1:0] m_tdata, output m_tvalid, input m_tready
);
    reg [7:0] setting [0:0];
    reg [N+3:0] rows [0:M-1];  // the threshold, and the weights
    initial $readmemh("fault.hex", setting);
    initial $readmemh(FILE, rows);

    reg [N-1:0] x;
    reg [3:0] taken, given;
    assign s_tready = taken != N / SIMD;
    assign m_tvalid = !s_tready;
    always @(posedge clk) begin
        if (s_tvalid && s_tready) {taken, x} <= {taken + 4'd1, s_tdata, x[N-1:SIMD]};
        if (m_tvalid && m_tready) given <= given + 2;
        if (!rst_n || m_tvalid && m_tready && given == M - 2) {taken, given} <= 0;
    end
    genvar pe;
    for (pe = 0; pe < 2; pe = pe + 1) begin : lane
        wire [N+3:0] row = rows[given+pe];
        wire [N-1:0] agree = x ~^ row[N-1:0];
        wire [3:0] count = $countones(agree);
        assign m_tdata[pe] = count >= row[N+:4] + (setting[0] == INDEX && given + pe == 1);
    end
endmodule

module small_fifo (input clk, rst_n, input [1:0] s_tdata, input s_tvalid, output s_tready, output reg [1:0] m_tdata, output reg m_tvalid, input m_tready);
    reg [7:0] setting [0:0];
    initial $readmemh("fault.hex", setting);
    assign s_tready = !m_tvalid || m_tready;
    always @(posedge clk) begin
        if (s_tready || setting[0] == 4) m_tdata <= s_tdata;
        m_tvalid <= rst_n && (s_tready ? s_tvalid : m_tvalid);
    end
endmodule

module layers (
    input clk, rst_n,
    input [7:0] s_axis_tdata, input s_axis_tvalid, output s_axis_tready,
    output [7:0] m_axis_tdata, output m_axis_tvalid, input m_axis_tready
);
    wire [1:0] a, b, c;
    wire av, ar, bv, br, cv, cr;
    assign m_axis_tdata[7:2] = 0;
    dense #(4, 2, 2, 3, "/home/them/project/third/rows.hex") third (clk, rst_n, c, cv, cr, m_axis_tdata[1:0], m_axis_tvalid, m_axis_tready);
    dense #(8, 6, 4, 1, "/home/them/project/first/rows.hex") first (clk, rst_n, s_axis_tdata[3:0], s_axis_tvalid, s_axis_tready, a, av, ar);
    dense #(6, 4, 2, 2, "/home/them/project/second/rows.hex") second (clk, rst_n, b, bv, br, c, cv, cr);
    small_fifo between (clk, rst_n, a, av, ar, b, bv, br);
endmodule
