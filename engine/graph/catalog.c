/* Finds operators by the names that files give them. */
#include "engine/graph/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static int compare_to_name(const void *name, const void *op) {
    return strcmp(name, (*(const tc_op *const *)op)->name);
}

static const tc_op *find_by_name(const tc_catalog *catalog, const char *name) {
    const tc_op *const *found = bsearch(name, catalog->by_name, TC_COUNT(catalog->by_name),
                                        sizeof *catalog->by_name, compare_to_name);
    return found && (*found)->domain != TC_DOMAIN_PRIM ? *found : NULL;
}

static const tc_op *find_in_domain(const tc_catalog *catalog, const char *domain,
                                   const char *op_type) {
    char name[128];
    const int length = snprintf(name, sizeof name, "%s.%s", domain, op_type);
    return (size_t)length < sizeof name ? find_by_name(catalog, name) : NULL;
}

const tc_op *tc_find_custom_op(const struct tercel_registry *registry, const char *domain,
                               const char *op_type) {
    for (size_t i = 0; registry && i < registry->operators.count; i++) {
        const tc_custom_op *custom = registry->operators.items[i];
        if (strcmp(custom->type, op_type) == 0 && strcmp(custom->domain, domain) == 0)
            return &custom->op;
    }
    return NULL;
}

const tc_op *tc_find_builtin_op(const tc_catalog *catalog, const char *domain,
                                const char *op_type) {
    if (strchr(op_type, '.')) return NULL;
    if (strcmp(domain, "mmcv") == 0) domain = "mmdeploy";
    if (*domain && strcmp(domain, "TRT") != 0) return find_in_domain(catalog, domain, op_type);
    const tc_op *standard = *domain ? NULL : find_by_name(catalog, op_type);
    return standard ? standard : find_in_domain(catalog, "trt.plugins", op_type);
}

const tc_op *tc_find_op(const tc_settings *settings, const char *domain, const char *op_type) {
    const tc_op *custom = tc_find_custom_op(settings->registry, domain, op_type);
    return custom ? custom : tc_find_builtin_op(tc_catalog_of(settings), domain, op_type);
}

void tc_node_become(const tc_graph *graph, tc_node *node, tc_op_id op) {
    node->op = tc_get_op(graph->settings, op);
    node->op_type = node->op->name;
}
