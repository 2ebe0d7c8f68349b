/* Mutating text by its numbers, words and lines. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* Changes the first `size` bytes in place, and returns their new size. `words` ends in NULL. */
size_t fuzz_mutate_text(uint8_t *text, size_t size, size_t room, const char *const *words);
