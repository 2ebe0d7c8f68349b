/* Checks a suite's YAML tree against tables of keys, and fills in its entries. */
#include "cli/suite/suite.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"

#define REFUSE_AT(node, format, ...) TC_REFUSE("line %zu: " format, (node)->line, ##__VA_ARGS__)

/* A key is read either from text, as a flag is, or from a node of any kind. */
typedef struct key {
    const char *name; /* NULL ends a table */
    size_t offset;
    tc_exit (*parse)(const char *text, void *field);
    tc_exit (*read)(tc_suite *suite, const tc_yaml *node, void *field);
} key;

static void *keep(tc_suite *suite, void *block) {
    tc_list_add(&suite->blocks, block);
    return block;
}

static tc_exit expect(const tc_yaml *node, tc_yaml_kind kind, const char *wanted) {
    const bool has_text = node->text && *node->text;
    if (kind == TC_YAML_TEXT ? has_text : node->kind == kind && node->items.count)
        return TC_EXIT_OK;
    if (has_text) return REFUSE_AT(node, "expected %s, got '%.80s'", wanted, node->text);
    return REFUSE_AT(node, "expected %s, got %s", wanted,
                     !node->items.count           ? "nothing"
                     : node->kind == TC_YAML_LIST ? "a list"
                                                  : "a mapping");
}

static tc_exit blame(const tc_yaml *name, tc_exit status) {
    if (status == TC_EXIT_OK) return status;
    return REFUSE_AT(name, "%.80s: %s", name->text, tc_problem());
}

/* ---- Single values ---- */

static tc_exit parse_truth(const char *text, void *field) {
    if (tc_is_truth(text, field)) return TC_EXIT_OK;
    return TC_REFUSE("expected true or false, got '%s'", text);
}

static tc_exit parse_number(const char *text, void *field) {
    const char *rest = text;
    tc_amount *amount = field;
    amount->given = tc_scan_number(&rest, &amount->value) && !*rest;
    return amount->given ? TC_EXIT_OK : TC_REFUSE("expected a number, got '%s'", text);
}

static tc_exit parse_whole(const char *text, void *field) {
    const char *rest = text;
    if (tc_scan_whole(&rest, field) && !*rest) return TC_EXIT_OK;
    return TC_REFUSE("expected a whole number of at least 0, got '%s'", text);
}

static tc_exit parse_percentage(const char *text, void *field) {
    TC_NEED(tc_flag_amount(text, field));
    if (((tc_amount *)field)->value <= 100) return TC_EXIT_OK;
    return TC_REFUSE("expected a percentage, at most 100, got '%s'", text);
}

/* ---- Lists of numbers ---- */

/* One number or a flat list of them, as the command line takes it. */
static tc_exit read_numbers(tc_suite *suite, const tc_yaml *node, void *field) {
    const bool list = node->kind == TC_YAML_LIST && node->items.count;
    char *joined = keep(suite, tc_zeroed(node->weight, 1)), *end = joined;
    for (size_t i = 0; i < (list ? node->items.count : 1); i++) {
        const tc_yaml *number = list ? tc_yaml_item(node, i) : node;
        if (!number->text) return REFUSE_AT(number, "expected a flat list of numbers");
        if (parse_number(number->text, &(tc_amount){0}) != TC_EXIT_OK)
            return REFUSE_AT(number, "%s", tc_problem());
        end = stpcpy(stpcpy(end, i ? "," : ""), number->text);
    }
    *(const char **)field = joined;
    return TC_EXIT_OK;
}

static tc_exit read_shape(tc_suite *suite, const tc_yaml *node, void *field) {
    if (node->kind != TC_YAML_LIST)
        return expect(node, TC_YAML_LIST, "a shape such as [1, 3, 8, 8]");
    int64_t *dims = keep(suite, tc_zeroed(node->items.count, sizeof *dims));
    for (size_t i = 0; i < node->items.count; i++) {
        TC_NEED(expect(tc_yaml_item(node, i), TC_YAML_TEXT, "a size"));
        if (parse_whole(tc_yaml_item(node, i)->text, &dims[i]) != TC_EXIT_OK)
            return REFUSE_AT(tc_yaml_item(node, i), "shape: %s", tc_problem());
    }
    *(tc_suite_shape *)field = (tc_suite_shape){dims, node->items.count};
    return TC_EXIT_OK;
}

/* ---- Mappings ---- */

static tc_exit refuse_key(const tc_yaml *name, char *known) {
    tc_set_problem("line %zu: unknown key '%.80s'; expected one of %s", name->line, name->text,
                   known);
    free(known);
    return TC_EXIT_BAD_INPUT;
}

static tc_exit find_key(const key *keys, const tc_yaml *name, const key **found) {
    for (*found = keys; (*found)->name; ++*found)
        if (strcmp((*found)->name, name->text) == 0) return TC_EXIT_OK;
    char *known = NULL;
    for (; keys->name; keys++) tc_text_join(&known, ", ", "%s", keys->name);
    return refuse_key(name, known);
}

static tc_exit read_keys(tc_suite *suite, const tc_yaml *map, const key *keys, void *target) {
    for (size_t i = 0; i < map->items.count; i += 2) {
        const tc_yaml *name = tc_yaml_item(map, i), *value = tc_yaml_item(map, i + 1);
        const key *found = NULL;
        TC_NEED(find_key(keys, name, &found));
        void *field = (char *)target + found->offset;
        if (found->read) TC_NEED(found->read(suite, value, field));
        if (!found->parse) continue;
        if (!value->text) return REFUSE_AT(name, "%s: expected a single value", name->text);
        TC_NEED(blame(name, found->parse(value->text, field)));
    }
    return TC_EXIT_OK;
}

static tc_exit read_picture_flag(tc_suite *suite, const tc_yaml *name, const tc_yaml *value,
                                 tc_picture_settings *settings) {
    const tc_flag *flag = tc_picture_flags;
    while (flag->name && strcmp(flag->name, name->text) != 0) flag++;
    if (!flag->name) {
        char *known = NULL;
        for (flag = tc_picture_flags; flag->name; flag++)
            tc_text_join(&known, ", ", "%s", flag->name);
        return refuse_key(name, known);
    }
    const char *text = value->text;
    if (!text) TC_NEED(read_numbers(suite, value, (void *)&text));
    bool on = true;
    const tc_exit as_switch = blame(name, parse_truth(text, &on));
    if (!flag->value) TC_NEED(as_switch);
    if (as_switch == TC_EXIT_OK && (!flag->value || flag->value[0] == '[')) {
        if (!on) return TC_EXIT_OK;
        text = "";
    }
    return blame(name, flag->parse(text, (char *)settings + flag->offset));
}

/* The keys are the command's own flags for pictures. */
static tc_exit read_pictures(tc_suite *suite, const tc_yaml *node, void *field) {
    *(tc_picture_settings *)field = (tc_picture_settings){0};
    if (node->kind != TC_YAML_MAP) return expect(node, TC_YAML_MAP, "keys such as letterbox");
    for (size_t i = 0; i < node->items.count; i += 2)
        TC_NEED(read_picture_flag(suite, tc_yaml_item(node, i), tc_yaml_item(node, i + 1), field));
    return TC_EXIT_OK;
}

static tc_exit read_input(tc_suite *suite, const tc_yaml *node, tc_suite_input *input) {
    static const key keys[] = {
        {"file", offsetof(tc_suite_input, file), tc_flag_text},
        {"values", offsetof(tc_suite_input, values), .read = read_numbers},
        {"shape", offsetof(tc_suite_input, shape), .read = read_shape},
        {"generate", offsetof(tc_suite_input, generator.kind), tc_parse_distribution},
        {"seed", offsetof(tc_suite_input, generator.seed), parse_whole},
        {"low", offsetof(tc_suite_input, generator.low), parse_number},
        {"high", offsetof(tc_suite_input, generator.high), parse_number},
        {"mean", offsetof(tc_suite_input, generator.mean), parse_number},
        {"std", offsetof(tc_suite_input, generator.std), tc_flag_amount},
        {0},
    };
    if (node->kind == TC_YAML_LIST) return read_numbers(suite, node, (void *)&input->values);
    if (node->kind == TC_YAML_TEXT) {
        input->file = node->text;
        return expect(node, TC_YAML_TEXT, "a file, a list of numbers, or keys such as generate");
    }
    TC_NEED(read_keys(suite, node, keys, input));
    if (!!input->file + !!input->values + tc_generator_is_set(&input->generator) > 1)
        return REFUSE_AT(node, "an input comes from one of a file, values and a generator");
    if (tc_check_generator(&input->generator) == TC_EXIT_OK) return TC_EXIT_OK;
    return REFUSE_AT(node, "%s", tc_problem());
}

static tc_exit read_inputs(tc_suite *suite, const tc_yaml *node, void *field) {
    const size_t count = node->items.count / 2;
    tc_suite_input *inputs = keep(suite, tc_zeroed(count, sizeof *inputs));
    *(tc_suite_inputs *)field = (tc_suite_inputs){inputs, count, node->text};
    if (node->kind != TC_YAML_MAP) return expect(node, TC_YAML_TEXT, "inputs by name, or a file");
    for (size_t i = 0; i < count; i++) {
        inputs[i].name = tc_yaml_item(node, 2 * i)->text;
        TC_NEED(read_input(suite, tc_yaml_item(node, 2 * i + 1), &inputs[i]));
    }
    return TC_EXIT_OK;
}

static tc_exit read_outputs(tc_suite *suite, const tc_yaml *node, void *field) {
    TC_NEED(expect(node, TC_YAML_LIST, "a list of output names"));
    tc_suite_output *outputs = keep(suite, tc_zeroed(node->items.count, sizeof *outputs));
    *(tc_suite_outputs *)field = (tc_suite_outputs){outputs, node->items.count};
    for (size_t i = 0; i < node->items.count; i++) {
        TC_NEED(expect(tc_yaml_item(node, i), TC_YAML_TEXT, "an output's name"));
        outputs[i].name = tc_yaml_item(node, i)->text;
    }
    return TC_EXIT_OK;
}

static tc_exit read_expected(tc_suite *suite, const tc_yaml *node, void *field) {
    TC_NEED(expect(node, node->text ? TC_YAML_TEXT : TC_YAML_MAP,
                   "ref, a file, or files by output name"));
    const size_t count = node->items.count / 2;
    tc_suite_output *files = keep(suite, tc_zeroed(count, sizeof *files));
    const bool from_ref = node->text && strcmp(node->text, "ref") == 0;
    *(tc_suite_outputs *)field = (tc_suite_outputs){files, count, from_ref ? NULL : node->text};
    for (size_t i = 0; i < count; i++) {
        TC_NEED(expect(tc_yaml_item(node, 2 * i + 1), TC_YAML_TEXT, "a file"));
        files[i] =
            (tc_suite_output){tc_yaml_item(node, 2 * i)->text, tc_yaml_item(node, 2 * i + 1)->text};
    }
    return TC_EXIT_OK;
}

#define FIELD(name) offsetof(tc_suite_entry, name)

/* `defaults` takes all but the first. */
static const key entry_keys[] = {
    {"name", FIELD(name), tc_flag_text},
    {"model", FIELD(model), tc_flag_text},
    {"inputs", FIELD(inputs), .read = read_inputs},
    {"pictures", FIELD(pictures), .read = read_pictures},
    {"outputs", FIELD(outputs), .read = read_outputs},
    {"expected", FIELD(expected), .read = read_expected},
    {"rtol", FIELD(tolerance.rtol), tc_flag_amount},
    {"atol", FIELD(tolerance.atol), tc_flag_amount},
    {"ptol", FIELD(tolerance.ptol), parse_percentage},
    {"check_only_shape", FIELD(tolerance.shape_only), parse_truth},
    {"disabled", FIELD(disabled), parse_truth},
    {0},
};

static tc_exit read_entry(tc_suite *suite, const tc_yaml *node, tc_suite_entry *entry) {
    entry->line = node->line;
    TC_NEED(read_keys(suite, node, entry_keys, entry));
    if (!entry->model) return REFUSE_AT(node, "this entry has no model");
    if (!entry->name) entry->name = entry->model;
    return TC_EXIT_OK;
}

static tc_exit note_section(tc_suite *suite, const tc_yaml *node, void *field) {
    (void)suite;
    *(const tc_yaml **)field = node;
    return TC_EXIT_OK;
}

tc_exit tc_suite_parse(tc_bytes bytes, tc_suite *suite) {
    struct sections {
        const tc_yaml *defaults, *models;
    } found = {0};
    static const key sections[] = {
        {"defaults", offsetof(struct sections, defaults), .read = note_section},
        {"models", offsetof(struct sections, models), .read = note_section},
        {0},
    };
    *suite = (tc_suite){0};
    const tc_yaml *root = NULL;
    const tercel_string text = {(const char *)bytes.data, bytes.size};
    TC_NEED(tc_from_library(tc_yaml_parse(&suite->tree, text, &root)));
    TC_NEED(expect(root, TC_YAML_MAP, "'models:' and a list of entries"));
    TC_NEED(read_keys(suite, root, sections, &found));
    if (!found.models) return REFUSE_AT(root, "the suite has no 'models'");
    TC_NEED(expect(found.models, TC_YAML_LIST, "a list of entries, each starting with '-'"));
    tc_suite_entry defaults = {0};
    if (found.defaults) {
        TC_NEED(expect(found.defaults, TC_YAML_MAP, "keys that every entry starts with"));
        TC_NEED(read_keys(suite, found.defaults, entry_keys + 1, &defaults));
    }
    /* Checked first, so that a long list of something else asks for no memory. */
    for (size_t i = 0; i < found.models->items.count; i++)
        TC_NEED(
            expect(tc_yaml_item(found.models, i), TC_YAML_MAP, "an entry with keys such as model"));
    suite->entries = keep(suite, tc_zeroed(found.models->items.count, sizeof *suite->entries));
    for (; suite->count < found.models->items.count; suite->count++) {
        suite->entries[suite->count] = defaults;
        TC_NEED(read_entry(suite, tc_yaml_item(found.models, suite->count),
                           &suite->entries[suite->count]));
    }
    return TC_EXIT_OK;
}

void tc_suite_free(tc_suite *suite) {
    tc_arena_free(&suite->tree);
    tc_list_clear(&suite->blocks, free);
    *suite = (tc_suite){0};
}
