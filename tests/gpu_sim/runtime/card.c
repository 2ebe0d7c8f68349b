/* Figures from NVIDIA's data sheets and tuning guides. Those of the H100 are the ones that an H200
 * reports, but for its cache and memory: see bench/results/h200/device.json. */
#include "tests/gpu_sim/runtime/card.h"

#include "tests/gpu_sim/runtime/call.h"

static const sim_card CARDS[] = {
    {"T4", 7, 5, 40, 1024, 16, 64 << 10, 0, 4 << 20, 1590000, 5001000},
    {"A100", 8, 0, 108, 2048, 32, 163 << 10, 1024, 40 << 20, 1410000, 1593000},
    {"Orin", 8, 7, 16, 1536, 16, 163 << 10, 1024, 4 << 20, 1300000, 1300000, true},
    {"L4", 8, 9, 58, 1536, 24, 99 << 10, 1024, 48 << 20, 2040000, 6251000},
    {"H100", 9, 0, 132, 2048, 32, 227 << 10, 1024, 50 << 20, 1980000, 2619000},
    {"B200", 10, 0, 148, 2048, 32, 227 << 10, 1024, 126 << 20, 1965000, 3996000},
    {"RTX 5090", 12, 0, 170, 1536, 24, 99 << 10, 1024, 96 << 20, 2407000, 14001000},
};

const sim_card *sim_find_card(int architecture) {
    for (size_t i = 0; i < sizeof CARDS / sizeof *CARDS; i++)
        if (CARDS[i].major * 10 + CARDS[i].minor == architecture) return &CARDS[i];
    sim_fault("TERCEL_SIM_ARCH is 75, 80, 87, 89, 90, 100 or 120, not %d", architecture);
}
