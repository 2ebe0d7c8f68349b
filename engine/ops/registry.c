/* An index of the families' tables, sorted once. */
#include "engine/ops/registry.h"

#include "engine/custom/custom.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAMILY(family) extern const tc_op tc_family_##family[];
#include "engine/ops/families.def"
#undef FAMILY

static const tc_op *const families[] = {
#define FAMILY(family) tc_family_##family,
#include "engine/ops/families.def"
#undef FAMILY
};

int64_t tc_newest_opset(const char *domain) {
    static const struct {
        const char *domain;
        int64_t opset;
    } newest[] = {
        {"", TC_NEWEST_OPSET},           {"ai.onnx.ml", 5},    {"ai.onnx.preview", 1},
        {"ai.onnx.preview.training", 1}, {"com.microsoft", 1},
    };
    for (size_t i = 0; i < TC_COUNT(newest); i++)
        if (strcmp(newest[i].domain, domain) == 0) return newest[i].opset;
    return 0;
}

enum { MOST_OPS = 1024 };

static const tc_op *sorted[MOST_OPS];
static size_t op_count;
static pthread_once_t indexed = PTHREAD_ONCE_INIT;

static int compare_to_name(const void *name, const void *op) {
    return strcmp(name, (*(const tc_op *const *)op)->name);
}

static int compare_ops(const void *a, const void *b) {
    return compare_to_name((*(const tc_op *const *)a)->name, b);
}

static void build_index(void) {
    for (size_t i = 0; i < TC_COUNT(families); i++)
        for (const tc_op *op = families[i]; op->name && op_count < MOST_OPS; op++)
            sorted[op_count++] = op;
    qsort(sorted, op_count, sizeof *sorted, compare_ops);
}

const tc_op *tc_op_at(size_t index) {
    pthread_once(&indexed, build_index);
    return index < op_count ? sorted[index] : NULL;
}

const tc_op *tc_find_op(const char *name) {
    pthread_once(&indexed, build_index);
    const tc_op *const *found = bsearch(name, sorted, op_count, sizeof *sorted, compare_to_name);
    return found ? *found : NULL;
}

static const tc_op *find_in_domain(const char *domain, const char *op_type) {
    char name[128];
    const int length = snprintf(name, sizeof name, "%s.%s", domain, op_type);
    return (size_t)length < sizeof name ? tc_find_op(name) : NULL;
}

const tc_op *tc_find_onnx_op(const char *domain, const char *op_type) {
    if (strchr(op_type, '.') || strcmp(domain, "tercel") == 0) return NULL;
    if (*domain && strcmp(domain, "TRT") != 0) return find_in_domain(domain, op_type);
    const tc_op *standard = *domain ? NULL : tc_find_op(op_type);
    return standard ? standard : find_in_domain("trt.plugins", op_type);
}

const tc_op *tc_find_node_op(const tc_settings *settings, const tc_node *node) {
    const tc_op *custom = tc_find_custom_op(settings->registry, node->domain, node->op_type);
    return custom ? custom : tc_find_onnx_op(node->domain, node->op_type);
}
