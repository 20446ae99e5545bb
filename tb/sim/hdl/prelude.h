// Comes before every Verilated model. Verilator counts ones without the processor's instruction.
#include "verilated.h"
#include "verilated_dpi.h"
#include "verilated_syms.h"

#define VL_COUNTONES_I(word) static_cast<IData>(__builtin_popcount(word))
#define VL_COUNTONES_Q(word) static_cast<IData>(__builtin_popcountll(word))
#define VL_COUNTONES_W(words, value) popcheck_count_ones(words, value)

template <typename Wide>
inline IData popcheck_count_ones(int words, const Wide& value) {
    IData count = 0;
    for (int i = 0; i < words; ++i) count += __builtin_popcount(value[i]);
    return count;
}
