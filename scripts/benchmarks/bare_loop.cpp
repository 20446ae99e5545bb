// The limit: clocks the design at full rate with changing input, checks nothing, and prints its
// cycles a second.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "Vtop.h"

int main(int, char** argv) {
    const long cycles = std::atol(argv[1]);
    Vtop top;
    constexpr size_t beats = 4096, size = sizeof(top.s_axis_tdata);
    std::vector<unsigned char> noise(beats * size);
    for (size_t i = 0; i < noise.size(); ++i) noise[i] = i % size < PORT_BYTES ? std::rand() : 0;
    top.s_axis_tvalid = top.m_axis_tready = 1;
    size_t beat = 0;
    top.clk = 0;
    top.eval();
    const auto start = std::chrono::steady_clock::now();
    for (long cycle = 0; cycle < cycles; ++cycle) {
        top.rst_n = cycle > 3;
        if (top.s_axis_tready) std::memcpy(&top.s_axis_tdata, &noise[beat++ % beats * size], size);
        top.clk = 0;
        top.eval();
        top.clk = 1;
        top.eval();
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::printf("%f\n", cycles / taken.count());
}
