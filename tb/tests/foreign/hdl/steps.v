// Thresholds on one wide input, behind a queue. Word 0 of fault.hex picks a fault; 0 is none.
module steps (
    input clk, rst_n,
    input [23:0] s_axis_tdata, input s_axis_tvalid, output s_axis_tready,
    output [7:0] m_axis_tdata, output m_axis_tvalid, input m_axis_tready
);
    localparam DEPTH = 1023;
    localparam FULL_LATE = 1, NARROW = 2;

    reg [7:0] setting [0:0];
    initial $readmemh("fault.hex", setting);

    reg signed [23:0] queue [0:DEPTH-1];
    reg [10:0] wr, rd, used;
    wire put = s_axis_tvalid && s_axis_tready, get = m_axis_tvalid && m_axis_tready;
    assign s_axis_tready = used != DEPTH + (setting[0] == FULL_LATE);
    assign m_axis_tvalid = used != 0;
    always @(posedge clk) begin
        if (put) queue[wr] <= s_axis_tdata;
        wr <= rst_n ? (wr + put) % DEPTH : 0;
        rd <= rst_n ? (rd + get) % DEPTH : 0;
        used <= rst_n ? used + put - get : 0;
    end

    // The narrow comparison saturates, but looks only at the bits from 9 up to decide that.
    wire signed [23:0] head = queue[rd];
    wire fits = &head[23:9] || ~|head[23:9];
    wire signed [23:0] x = setting[0] == NARROW && fits ? {{16{head[7]}}, head[7:0]} : head;
    assign m_axis_tdata = {7'b0, x >= -20} + {7'b0, x >= 3} + {7'b0, x >= 40};
endmodule
