/* Reads a suite file, and makes a small tensor with each generator that it describes. */
#include "cli/suite/suite.h"

#include "tests/fuzz/text.h"

#include <string.h>

static void touch_text(const char *text) {
    if (text) fuzz_touch(text, strlen(text));
}

static void use_input(const tc_suite_input *input, tercel_type type) {
    touch_text(input->name), touch_text(input->file), touch_text(input->values);
    fuzz_touch(input->shape.dims, input->shape.rank * sizeof *input->shape.dims);
    const tercel_tensor outline = {TERCEL_INIT(tercel_tensor), type, .rank = 1,
                                   .shape = (const int64_t[]){5}};
    tc_array *array = NULL;
    tc_generate(&input->generator, 0, &outline, &array);
    tc_array_free(array);
}

static void use_outputs(const tc_suite_outputs *outputs) {
    touch_text(outputs->file);
    for (size_t i = 0; i < outputs->count; i++)
        touch_text(outputs->items[i].name), touch_text(outputs->items[i].file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tc_suite suite = {0};
    const bool parsed = tc_suite_parse((tc_bytes){(uint8_t *)data, size}, &suite) == TC_EXIT_OK;
    for (const tc_suite_entry *e = suite.entries; parsed && e < suite.entries + suite.count; e++) {
        FUZZ_CHECK(e->name && e->model, "an entry is incomplete");
        for (size_t i = 0; i < e->inputs.count; i++)
            use_input(&e->inputs.items[i], (tercel_type)(1 + (size + i) % TERCEL_FLOAT6E3M2));
        use_outputs(&e->outputs);
        use_outputs(&e->expected);
    }
    tc_suite_free(&suite);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    static const char *const words[] = {
        "name",  "model", "inputs",   "outputs", "expected", "defaults", "file",  "values",
        "shape", "seed",  "generate", "low",     "high",     "mean",     "std",   "normal",
        "ramp",  "ones",  "uniform",  "ref",     "true",     "resize",   "crop",  "letterbox",
        "[]",    "{}",    "~",        "&a [1]",  "*a",       "<<",       "&a {}", "[[1], 2]",
        "!!set", "? [a]", "|",        "---",     "\"\\0\"",  NULL};
    fuzz_seed(seed);
    return fuzz_mutate_text(data, size, room, words);
}
