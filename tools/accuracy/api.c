/* Roles of outputs, cases, channels and comparisons. */
#include "engine/base/draft.h"
#include "engine/base/meter.h"
#include "tools/accuracy/cases.h"
#include "tools/accuracy/channels.h"
#include "tools/accuracy/compare.h"

/* ---- A context's last run -------------------------------------------------------------------- */

tc_status tc_import_host(tc_pool *pool, const tercel_limits *limits, const tercel_tensor *theirs,
                         tc_tensor *tensor) {
    tercel_memory memory;
    TC_TRY(tc_import_header(theirs, SIZE_MAX, tensor, &memory));
    TC_REQUIRE_ARGUMENT(memory == TERCEL_HOST, "it must be in host memory");
    return tc_import_members(pool, limits, tensor);
}

tc_status tc_list_results(tc_pool *pool, const tercel_context *context, tc_results *results) {
    const tercel_model *model = context->model;
    tc_tensor *tensors;
    TC_REQUIRE_ARGUMENT(context->has_results, "the context has no run that succeeded");
    TC_NEW(tensors, pool, model->ports.output_count);
    for (size_t i = 0; i < model->ports.output_count; i++)
        TC_TRY_IN(
            tc_import_host(pool, model->settings->limits, &context->outputs[i].result, &tensors[i]),
            "output '%s'", model->ports.outputs[i]->name);
    *results = (tc_results){model->ports.outputs, tensors, model->ports.output_count};
    return TERCEL_OK;
}

static tc_tensor outline_output(const void *context, size_t index) {
    const tercel_tensor *output = tercel_context_output(context, index);
    tc_tensor tensor = {output->type, {(int)output->rank}};
    for (size_t axis = 0; axis < output->rank; axis++)
        tensor.shape.dims[axis] = output->shape[axis];
    if (output->memory == TERCEL_HOST) tensor.data = (void *)output->data;
    return tensor;
}

enum { MOST_OUTPUTS = 64 }; /* a detector has a handful */

/* The roles point into `tensors`. There are none before a run has succeeded. */
static tc_roles roles_of(const tercel_context *context, tc_tensor tensors[MOST_OUTPUTS]) {
    if (!tercel_context_output(context, 0)) return (tc_roles){0};
    const tercel_model *model = context->model;
    const tc_results results = {model->ports.outputs, tensors,
                                TC_MIN(model->ports.output_count, MOST_OUTPUTS)};
    for (size_t i = 0; i < results.count; i++) tensors[i] = outline_output(context, i);
    return tc_find_roles(&results, &model->document);
}

tercel_role tercel_context_output_role(const tercel_context *context, size_t index) {
    tc_tensor tensors[MOST_OUTPUTS];
    const tc_roles roles = roles_of(context, tensors);
    for (int role = 0; index < MOST_OUTPUTS && role < TC_ROLE_COUNT; role++)
        if (roles.of[role] == &tensors[index]) return (tercel_role)role;
    return TERCEL_ROLE_NONE;
}

size_t tercel_context_image_count(const tercel_context *context) {
    tc_tensor tensors[MOST_OUTPUTS];
    const tc_roles roles = roles_of(context, tensors);
    return (size_t)tc_image_count(&roles);
}

size_t tercel_context_detections(const tercel_context *context, size_t image,
                                 tercel_detection_row *rows, size_t capacity) {
    tc_tensor tensors[MOST_OUTPUTS];
    const tc_roles roles = roles_of(context, tensors);
    for (int role = 0; role < TC_ROLE_COUNT; role++)
        if (roles.of[role] && !roles.of[role]->data) return 0;
    if (image >= (size_t)tc_image_count(&roles)) return 0;
    size_t count = 0;
    tercel_detection_row row;
    for (int64_t next = 0; tc_next_detection(&roles, (int64_t)image, &next, &row); count++)
        if (rows && count < capacity) rows[count] = row;
    return count;
}

/* ---- Cases ----------------------------------------------------------------------------------- */

static tc_status last_run(tc_pool *pool, const tercel_context *context, tc_data_set *data) {
    const tercel_model *model = context->model;
    tc_results results;
    tc_tensor *inputs;
    TC_TRY(tc_list_results(pool, context, &results));
    TC_NEW(inputs, pool, model->ports.input_count);
    for (size_t i = 0; i < model->ports.input_count; i++) {
        TC_REQUIRE_ARGUMENT(context->inputs[i].side == TC_HOST,
                            "input '%s': it must be in host memory", model->ports.inputs[i]->name);
        inputs[i] = context->inputs[i].tensor;
        TC_TRY(tc_import_members(pool, model->settings->limits, &inputs[i]));
    }
    *data = (tc_data_set){&model->ports, inputs, results.tensors};
    return TERCEL_OK;
}

/* With no graph, it adds to a case. */
static tc_status save_run(tc_pool *pool, const char *folder, const tercel_graph *graph,
                          const tercel_context *context) {
    tc_data_set data;
    TC_TRY(last_run(pool, context, &data));
    if (!graph) return tc_add_to_case(pool, folder, &data);
    return tc_save_case(pool, folder, &graph->document, &data);
}

static tercel_status save_last_run(const char *folder, const tercel_graph *graph,
                                   const tercel_context *context) {
    tc_pool pool = {.allocator = context->pool.allocator};
    const tc_status status = save_run(&pool, folder, graph, context);
    tc_pool_free(&pool);
    return tc_public_status(status);
}

tercel_status tercel_case_save(const char *folder, const tercel_graph *graph,
                               const tercel_context *context) {
    TC_REQUIRE_POINTER(folder);
    TC_REQUIRE_POINTER(graph);
    TC_REQUIRE_POINTER(context);
    return save_last_run(folder, graph, context);
}

tercel_status tercel_case_add(const char *folder, const tercel_context *context) {
    TC_REQUIRE_POINTER(folder);
    TC_REQUIRE_POINTER(context);
    return save_last_run(folder, NULL, context);
}

/* ---- Channels -------------------------------------------------------------------------------- */

static tc_status import_numbers(const tercel_tensor *theirs, tc_tensor *tensor) {
    tercel_memory memory;
    TC_TRY(tc_import_header(theirs, SIZE_MAX, tensor, &memory));
    TC_REQUIRE_ARGUMENT(memory == TERCEL_HOST && tc_type_is(tensor->type, TC_SCALARS) &&
                            (tensor->data || !tc_count(tensor)),
                        "it must hold real numbers or integers in host memory");
    return TERCEL_OK;
}

static tc_status read_tolerance(const tercel_channel_tolerance *theirs,
                                tercel_channel_tolerance *ours) {
    TC_TRY(tc_read_sized("tercel_channel_tolerance", theirs, ours, sizeof *ours));
    TC_REQUIRE_ARGUMENT((unsigned)ours->arithmetic <= TERCEL_ARITHMETIC_8_BIT,
                        "%d is no tercel_arithmetic", (int)ours->arithmetic);
    TC_REQUIRE_ARGUMENT(ours->rtol >= 0 && ours->atol >= 0, "rtol and atol must be at least 0");
    return TERCEL_OK;
}

tercel_status tercel_find_wrong_channel(const tercel_tensor *got, const tercel_tensor *want,
                                        const tercel_channel_tolerance *tolerance,
                                        tercel_wrong_channel *wrong) {
    TC_REQUIRE_POINTER(got);
    TC_REQUIRE_POINTER(want);
    TC_REQUIRE_POINTER(wrong);
    tercel_channel_tolerance allowed;
    tc_tensor a, b;
    TC_TRY(read_tolerance(tolerance, &allowed));
    TC_TRY_IN(import_numbers(got, &a), "got");
    TC_TRY_IN(import_numbers(want, &b), "want");
    TC_REQUIRE_ARGUMENT(tc_shape_equal(&a.shape, &b.shape), "the shapes %s and %s differ",
                        TC_SHAPE_TEXT(&a.shape), TC_SHAPE_TEXT(&b.shape));
    tc_pool pool = {.allocator = &tc_system_allocator};
    const tc_status status = tc_find_wrong_channel(&pool, &a, &b, &allowed, wrong);
    tc_pool_free(&pool);
    return tc_public_status(status);
}

/* ---- Comparing ------------------------------------------------------------------------------- */

static tc_status check_number(const char *name, const double *number, double most) {
    TC_REQUIRE_ARGUMENT(!number || (*number >= 0 && *number <= most),
                        "%s must be from 0 to %g, not %g", name, most, *number);
    return TERCEL_OK;
}

static tc_status read_spec(const tercel_compare_spec *theirs, tc_comparing *c) {
    const tercel_compare_spec *spec = &c->spec;
    TC_TRY(tc_read_sized("tercel_compare_spec", theirs, &c->spec, sizeof c->spec));
    TC_TRY(tc_read_sized("tercel_options", spec->options, &c->options, sizeof c->options));
    c->options.struct_size = sizeof c->options;
    TC_REQUIRE_ARGUMENT(!spec->reference || !spec->saved,
                        "give either a reference to run or saved tensors, not both");
    TC_REQUIRE_ARGUMENT(!spec->input_count || (spec->inputs && spec->input_names),
                        "the inputs or their names are NULL");
    TC_TRY(check_number("atol", spec->atol, INFINITY));
    TC_TRY(check_number("rtol", spec->rtol, INFINITY));
    TC_TRY(check_number("output_rtol", spec->output_rtol, INFINITY));
    TC_TRY(check_number("iou", spec->iou, 1));
    return check_number("min_score", spec->min_score, INFINITY);
}

static tc_status compare(tc_comparing *c, const tercel_graph *graph, const tc_settings *settings) {
    tc_comparison *handle;
    TC_NEW(handle, c->pool, 1);
    handle->pool = c->pool;
    c->result = &handle->result;
    c->work.allocator = c->scratch.allocator = c->pool->allocator;
    const tc_status status = tc_compare(c, &graph->document, settings);
    tc_pool_free(&c->scratch);
    tc_pool_free(&c->work);
    return status;
}

tercel_status tercel_compare(const tercel_graph *graph, const tercel_compare_spec *spec,
                             const tercel_comparison **comparison) {
    TC_REQUIRE_POINTER(comparison);
    *comparison = NULL;
    TC_REQUIRE_POINTER(graph);
    TC_REQUIRE_POINTER(spec);
    tc_comparing c = {0};
    const tc_settings *settings;
    TC_TRY(read_spec(spec, &c));
    TC_TRY(
        tc_public_status(tc_settings_open(&c.options, tc_builtin_catalog(), &c.pool, &settings)));
    const tc_status status = compare(&c, graph, settings);
    if (status == TERCEL_OK)
        *comparison = c.result;
    else
        tc_pool_free(c.pool);
    return tc_public_status(status);
}

void tercel_comparison_free(const tercel_comparison *comparison) {
    if (comparison) tc_pool_free(((const tc_comparison *)comparison)->pool);
}

static tc_status save_page(tc_pool *pool, const tercel_comparison *comparison, const char *title,
                           const char *path) {
    tercel_string page;
    TC_TRY(tc_write_html(pool, comparison, title, &page));
    TC_TRY_IN(tc_replace_file(pool, path, page.data, page.size), "cannot write %s", path);
    return TERCEL_OK;
}

tercel_status tercel_comparison_save(const tercel_comparison *comparison, const char *title,
                                     const char *path) {
    TC_REQUIRE_POINTER(comparison);
    TC_REQUIRE_POINTER(title);
    TC_REQUIRE_POINTER(path);
    tc_pool pool = {.allocator = ((const tc_comparison *)comparison)->pool->allocator};
    const tc_status status = save_page(&pool, comparison, title, path);
    tc_pool_free(&pool);
    return tc_public_status(status);
}
