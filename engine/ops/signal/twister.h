/* The Mersenne Twister MT19937. It is the generator of NumPy's RandomState, on which ONNX's
 * reference code draws, so a seed gives the same uniform numbers here as there. */
#pragma once

#include <stdint.h>

enum { TC_TWISTER_WORDS = 624 };

typedef struct tc_twister {
    uint32_t words[TC_TWISTER_WORDS];
    int next;
} tc_twister;

void tc_twister_seed(tc_twister *twister, uint32_t seed);

/* In [0, 1), with 53 random bits. */
double tc_twister_uniform(tc_twister *twister);

/* With mean 0 and variance 1. */
double tc_twister_normal(tc_twister *twister);
