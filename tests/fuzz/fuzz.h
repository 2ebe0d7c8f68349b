/* libFuzzer's interface, which driver.c also serves, and seeded choices for mutators. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#pragma GCC visibility push(default)
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
#pragma GCC visibility pop

/* What must hold for every input. */
#define FUZZ_CHECK(condition, detail)                                                              \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "%s:%d: check failed: %s: %s\n", __FILE__, __LINE__, #condition, detail);  \
        abort();                                                                                   \
    } while (0)

void fuzz_seed(uint64_t seed);
/* From 0 to less than `bound`, or 0. */
size_t fuzz_below(size_t bound);

static inline bool fuzz_one_in(size_t times) {
    return fuzz_below(times) == 0;
}

#define FUZZ_PICK(array) ((array)[fuzz_below(sizeof(array) / sizeof((array)[0]))])

/* Mostly small or near `old`, and otherwise at the edge of some type. */
int64_t fuzz_integer(int64_t old);
double fuzz_real(double old);

/* Changes a field of a zip archive, which has more than four bytes. Returns its size. */
size_t fuzz_mutate_zip(uint8_t *data, size_t size);

/* Reads every byte, for the sanitizer to see. */
void fuzz_touch(const void *data, size_t size);
