/* Gathers the operators and the passes. */
#include "engine/api/lists/catalog.h"

#include "engine/passes/passes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define OPERATOR(domain, type, sensitivity, traits) extern const tc_op tc_op_##domain##_##type;
#include "engine/graph/operators.def"
#undef OPERATOR

#define PASS(name, function, when) tc_pass_function function;
#include "engine/api/lists/load_passes.def"
#include "engine/api/lists/plan_passes.def"
#undef PASS

#define PASS(text, function, when) {.name = (text), .run = (function), .only_if_tuned = (when)},
enum { ALWAYS = false, TUNED = true };
static const tc_pass load_passes[] = {
#include "engine/api/lists/load_passes.def"
    {NULL}};
static const tc_pass plan_passes[] = {
#include "engine/api/lists/plan_passes.def"
    {NULL}};

#define OPERATOR(domain, type, sensitivity, traits)                                                \
    [TC_##domain##_##type] = &tc_op_##domain##_##type,
static tc_catalog catalog = {.load_passes = load_passes,
                             .plan_passes = plan_passes,
                             .by_id = {
#include "engine/graph/operators.def"
                             }};

static int compare_names(const void *a, const void *b) {
    return strcmp((*(const tc_op *const *)a)->name, (*(const tc_op *const *)b)->name);
}

static void sort_by_name(void) {
    size_t count = 0;
    for (size_t id = 0; id < TC_OP_COUNT; id++)
        if (catalog.by_id[id]) catalog.by_name[count++] = catalog.by_id[id];
    qsort(catalog.by_name, count, sizeof *catalog.by_name, compare_names);
}

const tc_catalog *tc_builtin_catalog(void) {
    static pthread_once_t sorted = PTHREAD_ONCE_INIT;
    pthread_once(&sorted, sort_by_name);
    return &catalog;
}
