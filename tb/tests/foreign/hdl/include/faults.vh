// The faults that mvu.v and net.v can have. Word 0 of fault.hex picks one; 0 is none.
`define WEIGHT_STALL   1
`define DROPS_RESULT   2
`define FIRST_DOUBLED  3
`define SLOW_DEADLOCK  4
`define FULL_DEADLOCK  5
`define NO_TLAST       6
`define FIRST_FRAME    7
`define WAITS_ON_READY 8
`define LOUD_RESET     9
`define STRICT_COMPARE 10
`define READS_PADDING  11
`define MISALIGNED     12
`define WIDE_CUT       13
`define LATE_BEAT      14
`define KEEPS_WEIGHTS  15
