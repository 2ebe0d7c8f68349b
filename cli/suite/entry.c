/* Makes an entry's inputs and expected outputs, and has them checked. */
#include "cli/suite/entry.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/text.h"
#include "cli/data/content.h"
#include "cli/model/feed.h"

typedef struct trial {
    const tc_suite_entry *entry;
    const char *suite_path;
    tc_checker check;
    tc_input_settings input_settings;
    tc_feed feed;
    size_t output_count;
    bool *checked;              /* by output, as is the next */
    const tercel_tensor **want; /* in `arrays`, or in the context of `ref` */
    tc_list paths, arrays;
    tercel_model *ref_model;
    tercel_context *ref_context;
} trial;

/* Always with a slash, so that no file's name is taken for numbers. */
static char *beside_suite(const char *suite_path, const char *path) {
    const char *slash = strrchr(suite_path, '/');
    if (*path == '/') return tc_text_copy(path);
    if (!slash) return tc_text("./%s", path);
    return tc_text("%.*s/%s", (int)(slash - suite_path), suite_path, path);
}

static char *locate(trial *t, const char *path) {
    tc_list_add(&t->paths, beside_suite(t->suite_path, path));
    return t->paths.items[t->paths.count - 1];
}

static bool expects_files(const tc_suite_entry *entry) {
    return entry->expected.file || entry->expected.count;
}

/* ---- Inputs ---- */

/* A free batch is 1. Any other free size is the suite's to give, so that its results stay put. */
static tc_exit generate_input(trial *t, size_t index, const tc_generator *generator) {
    const tercel_port *port = &t->feed.ports.items[index];
    if (!tc_holds_numbers(port->type))
        return TC_REFUSE("input '%s' is a %s, which cannot be generated; give it a file",
                         port->name, tercel_type_name(port->type));
    bool sized = port->has_shape;
    for (size_t i = 1; sized && i < port->rank; i++) sized = port->shape[i] >= 0;
    if (!sized)
        return TC_REFUSE("input '%s' takes %s; give it a shape", port->name,
                         tc_port_shape_text(port).text);
    tc_array *outline = tc_array_outline(port->type, port->rank, port->shape);
    if (port->rank && port->shape[0] < 0) outline->shape[0] = 1;
    const tc_exit status =
        tc_generate(generator, index, &outline->view, &t->feed.inputs[index].array);
    tc_array_free(outline);
    return status;
}

static tc_exit make_input(trial *t, const tc_suite_input *input) {
    tc_port_list *ports = &t->feed.ports;
    const size_t index = tc_ports_find(ports, input->name, strlen(input->name));
    if (index == ports->count) return tc_ports_refuse_name(ports, input->name, strlen(input->name));
    if (input->shape.dims)
        TC_NEED(tc_ports_reshape(ports, index, input->shape.rank, input->shape.dims));
    if (input->file) return tc_feed_give(&t->feed, index, locate(t, input->file));
    if (!input->values) return generate_input(t, index, &input->generator);
    tc_array **array = &t->feed.inputs[index].array;
    TC_NEED(tc_array_from_numbers(&ports->items[index], input->values, array));
    return *array ? TC_EXIT_OK : TC_REFUSE("input '%s' does not take numbers", input->name);
}

static tc_exit make_inputs(trial *t) {
    const tc_suite_inputs *inputs = &t->entry->inputs;
    t->input_settings.pictures = t->entry->pictures;
    TC_NEED(tc_feed_open(t->check.model, &t->input_settings, TC_MISSING_REFUSED, &t->feed));
    if (inputs->file) {
        tc_list_add(&t->input_settings.files, locate(t, inputs->file));
        return tc_feed_next(&t->feed);
    }
    for (size_t i = 0; i < inputs->count; i++) TC_NEED(make_input(t, &inputs->items[i]));
    for (size_t i = 0; i < t->feed.ports.count; i++) {
        const tercel_port *port = &t->feed.ports.items[i];
        if (t->feed.inputs[i].array || port->optional) continue;
        if (expects_files(t->entry))
            return TC_REFUSE("input '%s' is missing from 'inputs'", port->name);
        TC_NEED(generate_input(t, i, &(tc_generator){0}));
    }
    return TC_EXIT_OK;
}

/* ---- Expected outputs ---- */

static const char *output_name(const trial *t, size_t index) {
    return tercel_model_output(t->check.model, index)->name;
}

static tc_exit find_output(const trial *t, const char *name, size_t *index) {
    for (*index = 0; *index < t->output_count; ++*index)
        if (strcmp(output_name(t, *index), name) == 0) return TC_EXIT_OK;
    char *names = NULL;
    for (size_t i = 0; i < t->output_count; i++)
        tc_text_join(&names, ", ", "'%s'", output_name(t, i));
    tc_set_problem("the model has no output named '%s'; it has %s", name, names);
    free(names);
    return TC_EXIT_BAD_INPUT;
}

static tc_exit choose_outputs(trial *t) {
    const tc_suite_outputs *chosen =
        t->entry->outputs.count ? &t->entry->outputs : &t->entry->expected;
    for (size_t i = 0; i < t->output_count; i++) t->checked[i] = !chosen->count;
    for (size_t i = 0, index = 0; i < chosen->count; i++) {
        TC_NEED(find_output(t, chosen->items[i].name, &index));
        t->checked[index] = true;
    }
    return TC_EXIT_OK;
}

/* Takes the array, as an input would: a type that does not convert is left to fail the check. */
static tc_exit expect_array(trial *t, size_t index, void **member) {
    tercel_port port = *tercel_model_output(t->check.model, index);
    tc_array *array = *member;
    *member = NULL;
    const tc_exit status = tc_fit_to_port(&(tc_port_list){&port, &(bool){false}, 1}, 0, &array);
    tc_list_add(&t->arrays, array);
    t->want[index] = &array->view;
    return status == TC_EXIT_BAD_INPUT ? TC_EXIT_OK : status;
}

/* Serves the checked outputs from `first` to `end` by name; a lone output takes a lone array. */
static tc_exit take_expected(trial *t, tc_list *arrays, size_t first, size_t end) {
    size_t wanted = 0;
    for (size_t i = first; i < end; i++) wanted += t->checked[i];
    for (size_t i = first; i < end; i++) {
        for (size_t m = 0; m < arrays->count && t->checked[i] && !t->want[i]; m++) {
            const tc_array *array = arrays->items[m];
            if (array && ((wanted == 1 && arrays->count == 1) ||
                          (array->name && strcmp(array->name, output_name(t, i)) == 0)))
                TC_NEED(expect_array(t, i, &arrays->items[m]));
        }
        if (t->checked[i] && !t->want[i])
            return TC_REFUSE("it has no array named like output '%s'", output_name(t, i));
    }
    return TC_EXIT_OK;
}

static tc_exit read_expected(trial *t, const char *file, size_t first, size_t end) {
    while (first < end && !t->checked[first]) first++;
    if (first == end) return TC_EXIT_OK;
    const char *path = locate(t, file);
    tc_content content;
    tc_exit status = tc_content_read(path, tercel_model_output(t->check.model, first), &content);
    if (status == TC_EXIT_OK)
        status = tc_about(path, take_expected(t, &content.arrays, first, end));
    tc_content_free(&content);
    return status;
}

static tc_exit expect_from_files(trial *t) {
    const tc_suite_outputs *expected = &t->entry->expected;
    if (expected->file) return read_expected(t, expected->file, 0, t->output_count);
    for (size_t i = 0, index = 0; i < expected->count; i++) {
        TC_NEED(find_output(t, expected->items[i].name, &index));
        TC_NEED(read_expected(t, expected->items[i].file, index, index + 1));
    }
    for (size_t i = 0; i < t->output_count; i++)
        if (t->checked[i] && !t->want[i])
            return TC_REFUSE("output '%s' is missing from 'expected'", output_name(t, i));
    return TC_EXIT_OK;
}

static tc_exit expect_from_ref(trial *t) {
    if (strcmp(tercel_model_device(t->check.model)->name, "ref") == 0)
        tc_note("warning: %s: ref is being compared with itself", t->entry->name);
    tc_engine_settings engine = t->check.settings->engine;
    engine.device = "ref";
    engine.strict_device = false;
    engine.time_limit_ms = (tc_amount){0};
    TC_NEED(tc_load_model(locate(t, t->entry->model), &engine, &t->ref_model));
    TC_NEED(tc_open_context(t->ref_model, &engine, false, &t->ref_context));
    TC_NEED(tc_feed_bind(&t->feed, t->ref_context));
    TC_NEED(tc_run_context(t->ref_context));
    for (size_t i = 0; i < t->output_count; i++)
        if (t->checked[i]) t->want[i] = tercel_context_output(t->ref_context, i);
    return TC_EXIT_OK;
}

/* ---- The entry ---- */

static tc_exit run_trial(trial *t) {
    t->output_count = tercel_model_output_count(t->check.model);
    t->checked = tc_zeroed(t->output_count, sizeof *t->checked);
    t->want = tc_zeroed(t->output_count, sizeof *t->want);
    TC_NEED(choose_outputs(t));
    TC_NEED(make_inputs(t));
    TC_NEED(tc_feed_bind(&t->feed, t->check.context));
    TC_NEED(expects_files(t->entry) ? expect_from_files(t) : tc_about("ref", expect_from_ref(t)));
    return tc_checker_run(&t->check, NULL, t->want);
}

static void fill_in_tolerance(tc_tolerance *tolerance, const tc_tolerance *fallback) {
    if (!tolerance->rtol.given) tolerance->rtol = fallback->rtol;
    if (!tolerance->atol.given) tolerance->atol = fallback->atol;
    if (!tolerance->ptol.given) tolerance->ptol = fallback->ptol;
    tolerance->shape_only |= fallback->shape_only;
}

tc_exit tc_check_entry(const tc_suite_entry *entry, const char *suite_path,
                       const tc_check_settings *settings, json_t *result) {
    tc_check_settings own = *settings;
    fill_in_tolerance(&own.tolerance, &entry->tolerance);
    tc_list names = {0};
    for (size_t i = 0; i < entry->inputs.count; i++)
        tc_list_add(&names, (void *)entry->inputs.items[i].name);
    own.engine.given_inputs = &names;
    trial t = {entry, suite_path};
    tc_exit status = tc_checker_open(locate(&t, entry->model), &own, result, &t.check);
    if (status == TC_EXIT_OK) status = run_trial(&t);
    if (status != TC_EXIT_OK)
        tc_set_problem("%s: line %zu: %s", suite_path, entry->line, tc_problem());
    tercel_context_free(t.ref_context);
    tercel_model_free(t.ref_model);
    tc_feed_close(&t.feed);
    tc_input_settings_free(&t.input_settings);
    tc_list_clear(&t.arrays, tc_array_free);
    tc_list_clear(&t.paths, free);
    tc_list_clear(&names, NULL);
    free(t.checked);
    free(t.want);
    return tc_checker_close(&t.check, status);
}

static tc_exit claim_file(const char *suite_path, const char *written) {
    char *located = written ? beside_suite(suite_path, written) : NULL;
    const tc_exit status = tc_claim_input(located);
    free(located);
    return status;
}

tc_exit tc_claim_entry(const tc_suite_entry *entry, const char *suite_path) {
    for (size_t i = 0; i < entry->inputs.count; i++)
        TC_NEED(claim_file(suite_path, entry->inputs.items[i].file));
    for (size_t i = 0; i < entry->expected.count; i++)
        TC_NEED(claim_file(suite_path, entry->expected.items[i].file));
    TC_NEED(claim_file(suite_path, entry->inputs.file));
    TC_NEED(claim_file(suite_path, entry->expected.file));
    return claim_file(suite_path, entry->model);
}
