/* What `when` and `recognize` ask of a model: its metadata, ports and operators, never its values.
 * Every condition is read to its end, so that a fault in one shows whatever the model is. */
#include "vision/presets/fitting.h"

#include <fnmatch.h>
#include <string.h>

#include "internal/core.h"
#include "vision/text/scan.h"

/* Clears `*holds` unless the model's `subject` is as `wanted` says. */
typedef tercel_status test(const tc_fitting *f, const char *subject, const tc_yaml *wanted,
                           bool *holds);

static tercel_status test_metadata(const tc_fitting *f, const char *key, const tc_yaml *wanted,
                                   bool *holds) {
    if (!wanted->text) return TC_YAML_REFUSE(wanted, "expected text, in which * is a wildcard");
    const char *value = tercel_graph_metadata(f->graph, key);
    *holds &= strcmp(wanted->text, "none") == 0
                  ? !value
                  : value && fnmatch(wanted->text, value, FNM_CASEFOLD) == 0;
    return TERCEL_OK;
}

static tercel_status test_operator(const tc_fitting *f, const char *name, const tc_yaml *wanted,
                                   bool *holds) {
    size_t nodes = 0;
    for (size_t i = 0; i < f->model->operator_count; i++)
        if (strcmp(f->model->operators[i]->name, name) == 0) nodes += f->model->operators[i]->count;
    const char *rest = wanted->text;
    bool present = false;
    int64_t count = 0;
    if (rest && tc_is_truth(rest, &present))
        *holds &= present == (nodes > 0);
    else if (rest && tc_scan_whole(&rest, &count) && !*rest)
        *holds &= nodes == (size_t)count;
    else
        return TC_YAML_REFUSE(wanted, "expected true, false or a number of nodes");
    return TERCEL_OK;
}

static tercel_status test_attribute(const tc_fitting *f, const char *path, const tc_yaml *wanted,
                                    bool *holds) {
    const char *dot = strchr(path, '.');
    const bool list = wanted->kind == TC_YAML_LIST;
    const size_t count = list ? wanted->items.count : 1;
    int64_t numbers[16];
    bool is_sound = dot && count > 0 && count <= sizeof numbers / sizeof *numbers;
    for (size_t i = 0; is_sound && i < count; i++) {
        const char *rest = (list ? tc_yaml_item(wanted, i) : wanted)->text;
        is_sound = rest && tc_scan_whole(&rest, &numbers[i]) && !*rest;
    }
    if (!is_sound)
        return TC_YAML_REFUSE(wanted, "expected an operator's attribute and its whole numbers, "
                                      "such as Conv.strides: [16, 16]");
    const char *op_type = tc_arena_copy(f->arena, path, (size_t)(dot - path));
    *holds &= tc_graph_has_attribute(f->graph, op_type, dot + 1, numbers, count);
    return TERCEL_OK;
}

static tercel_status test_size(int64_t size, const tc_yaml *wanted, bool *holds) {
    if (wanted->text && strcmp(wanted->text, "_") == 0) return TERCEL_OK;
    const char *rest = wanted->text ? wanted->text : "";
    const bool below = *rest == '<', above = *rest == '>';
    rest += below || above;
    int64_t number = 0;
    if (!tc_scan_whole(&rest, &number) || *rest)
        return TC_YAML_REFUSE(wanted, "expected a size, a bound such as <100, or _ for any");
    *holds &= size >= 0 && (below ? size < number : above ? size > number : size == number);
    return TERCEL_OK;
}

static bool names_a_type(const char *text) {
    for (tercel_type type = TERCEL_FLOAT32; type <= TERCEL_BFLOAT16; type++)
        if (strcmp(text, tercel_type_name(type)) == 0) return true;
    return false;
}

static tercel_status test_port(const tc_fitting *f, tc_port_side side, const char *name,
                               const tc_yaml *wanted, bool *holds) {
    static const tercel_port absent = {0};
    const tc_port_choice found = tc_match_port(f, side, name);
    const tercel_port *port = found.given ? tc_port_at(f, side, found.index) : &absent;
    bool present = false;
    if (wanted->kind == TC_YAML_LIST) {
        *holds &= port->has_shape && port->rank == wanted->items.count;
        for (size_t i = 0; i < wanted->items.count; i++)
            TC_VISION_TRY(test_size(tc_port_size(port, (int)i), tc_yaml_item(wanted, i), holds));
    } else if (wanted->text && tc_is_truth(wanted->text, &present)) {
        *holds &= present == found.given;
    } else if (wanted->text && names_a_type(wanted->text)) {
        *holds &= strcmp(wanted->text, tercel_type_name(port->type)) == 0;
    } else {
        return TC_YAML_REFUSE(wanted, "expected true, false, a type or a shape such as [_, _, 4]");
    }
    return TERCEL_OK;
}

static tercel_status test_input(const tc_fitting *f, const char *name, const tc_yaml *wanted,
                                bool *holds) {
    return test_port(f, TC_INPUTS, name, wanted, holds);
}

static tercel_status test_output(const tc_fitting *f, const char *name, const tc_yaml *wanted,
                                 bool *holds) {
    return test_port(f, TC_OUTPUTS, name, wanted, holds);
}

static test *test_named(const char *name) {
    return strcmp(name, "metadata") == 0     ? test_metadata
           : strcmp(name, "inputs") == 0     ? test_input
           : strcmp(name, "outputs") == 0    ? test_output
           : strcmp(name, "operators") == 0  ? test_operator
           : strcmp(name, "attributes") == 0 ? test_attribute
                                             : NULL;
}

static tercel_status test_all(const tc_fitting *f, const tc_yaml *node, bool *holds) {
    static const char topics[] = "metadata, inputs, outputs, operators or attributes";
    if (node->kind != TC_YAML_MAP) return TC_YAML_REFUSE(node, "expected conditions on %s", topics);
    for (size_t i = 0; i < node->items.count; i += 2) {
        const tc_yaml *topic = tc_yaml_item(node, i), *pairs = tc_yaml_item(node, i + 1);
        test *run = test_named(topic->text);
        if (!run) return TC_YAML_REFUSE(topic, "expected %s, got '%.80s'", topics, topic->text);
        if (pairs->kind != TC_YAML_MAP)
            return TC_YAML_REFUSE(topic, "%s: expected a mapping of names", topic->text);
        for (size_t k = 0; k < pairs->items.count; k += 2)
            TC_VISION_TRY(run(f, tc_yaml_item(pairs, k)->text, tc_yaml_item(pairs, k + 1), holds));
    }
    return TERCEL_OK;
}

tercel_status tc_test_conditions(const tc_fitting *f, const tc_yaml *node, tc_evidence *evidence) {
    const bool list = node->kind == TC_YAML_LIST;
    *evidence = TC_NO_MATCH;
    for (size_t i = 0; i < (list ? node->items.count : 1); i++) {
        const tc_yaml *conditions = list ? tc_yaml_item(node, i) : node;
        bool holds = true;
        TC_VISION_TRY(test_all(f, conditions, &holds));
        if (holds && *evidence != TC_BY_METADATA)
            *evidence = tc_yaml_find(conditions, "metadata") ? TC_BY_METADATA : TC_BY_SIGNATURE;
    }
    return TERCEL_OK;
}
