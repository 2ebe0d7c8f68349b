/* The element rule, and the cosine rule that low-precision networks fall back on. What passes
 * either must also be right in each channel. */
#include "tools/accuracy/verify.h"

#include "engine/base/meter.h"
#include "tools/accuracy/channels.h"
#include "tools/accuracy/compare.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const double default_rtol = 1e-3, default_atol = 1e-4;
static const double min_cosine = 0.99;
static const double max_length_change = 0.1; /* the cosine alone would pass any scaling */
static const double tie_fraction = 0.02;     /* of the largest value: as good as the best */
static const double least_error = 0x1p-22;   /* what a sigmoid or tanh loses near its ends */
enum { MIN_DRIFTING_LAYERS = 3 };

/* Adds to the remark, after `joint` if it says something already. */
TC_PRINTF(3)
static void remark(tercel_verdict *verdict, const char *joint, const char *format, ...) {
    char text[sizeof verdict->remark];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const size_t used = strlen(verdict->remark);
    snprintf(verdict->remark + used, sizeof verdict->remark - used, "%s%s", used ? joint : "",
             text);
}

/* ---- The tolerance --------------------------------------------------------------------------- */

static size_t count_nodes_with(const tercel_graph_info *graph, unsigned traits) {
    size_t count = 0;
    for (size_t i = 0; i < graph->operator_count; i++) {
        const tercel_operator_use *use = graph->operators[i];
        const tc_op *op = tc_find_builtin_op(tc_builtin_catalog(), use->domain, use->name);
        if (op && (op->traits & traits)) count += use->count;
    }
    return count;
}

static bool has_port_of(const tercel_graph_info *graph, tercel_type type) {
    bool found = false;
    for (size_t i = 0; i < graph->input_count; i++) found |= graph->inputs[i]->type == type;
    for (size_t i = 0; i < graph->output_count; i++) found |= graph->outputs[i]->type == type;
    return found;
}

static tercel_arithmetic arithmetic_of(const tercel_graph_info *graph, tercel_precision precision) {
    if (count_nodes_with(graph, TC_OP_QUANTIZES | TC_OP_READS_LEVELS) ||
        has_port_of(graph, TERCEL_BFLOAT16))
        return TERCEL_ARITHMETIC_8_BIT;
    const bool rounds = precision > TERCEL_PRECISION_FP32;
    return rounds || has_port_of(graph, TERCEL_FLOAT16) ? TERCEL_ARITHMETIC_16_BIT
                                                        : TERCEL_ARITHMETIC_FLOAT32;
}

void tercel_tolerance_for_graph(const tercel_graph_info *graph, tercel_precision precision,
                                tercel_tolerance *tolerance) {
    if (!graph || !tolerance) return;
    tolerance->arithmetic = arithmetic_of(graph, precision);
    /* A tolerance from the user is meant as given. A lone node gets its scores, ties and all. */
    tolerance->low_precision = tolerance->arithmetic != TERCEL_ARITHMETIC_FLOAT32 &&
                               count_nodes_with(graph, TC_OP_LAYER) >= MIN_DRIFTING_LAYERS &&
                               !tolerance->rtol && !tolerance->atol && !tolerance->ptol;
    tolerance->ranks_rows = count_nodes_with(graph, TC_OP_RANKS) && graph->node_count > 1;
}

static double largest_finite(const double *values, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i])) largest = fmax(largest, fabs(values[i]));
    return largest;
}

tc_allowance tc_margin_for(const tercel_tolerance *tolerance, tercel_type type, double peak) {
    tc_allowance usual = {0}; /* integers are classes, counts and indices: exact */
    if (!tc_type_is(type, TC_INTEGERS | TC_BOOLS)) {
        /* Two units in the last place, for types too coarse for the usual figure. */
        usual.relative = type == TERCEL_FLOAT16    ? 0x1p-9
                         : type == TERCEL_BFLOAT16 ? 0x1p-6
                                                   : default_rtol;
        usual.absolute = default_atol * fmax(1, peak);
    }
    return (tc_allowance){.relative = tolerance->rtol ? *tolerance->rtol : usual.relative,
                          .absolute = tolerance->atol ? *tolerance->atol : usual.absolute};
}

/* ---- Numbers --------------------------------------------------------------------------------- */

static size_t best_index(const double *values, size_t count, size_t columns, size_t first_column) {
    size_t best = first_column;
    for (size_t i = best; i < count; i++)
        if (i % columns >= first_column && values[i] > values[best]) best = i;
    return best;
}

/* A vector for each item has a best class, and a table of probabilities a best box and class, where
 * a softmax's first column is the background. Box offsets and feature maps have no best. */
static bool same_best(const tc_pair *pair) {
    const tc_shape *shape = &pair->want.shape;
    const double *got = pair->got.data, *want = pair->want.data;
    const size_t items = shape->rank > 1 ? (size_t)shape->dims[0] : 1, size = pair->count / items;
    size_t long_axes = 0, columns = 1;
    for (int axis = shape->rank > 1; axis < shape->rank; axis++) {
        long_axes += shape->dims[axis] > 1;
        if (shape->dims[axis] > 1) columns = (size_t)shape->dims[axis];
    }
    bool probabilities = long_axes == 2;
    for (size_t i = 0; i < pair->count; i++) probabilities &= want[i] >= 0 && want[i] <= 1;
    if (long_axes != 1 && !probabilities) return true;
    double first_row = 0;
    for (size_t i = 0; i < columns; i++) first_row += want[i];
    const size_t skipped = probabilities && fabs(first_row - 1) < tie_fraction;
    for (size_t item = 0; item < items; item++, got += size, want += size) {
        const double best = want[best_index(want, size, columns, skipped)];
        const double chosen = want[best_index(got, size, columns, skipped)];
        if (best - chosen > tie_fraction * largest_finite(want, size)) return false;
    }
    return true;
}

static void judge_by_cosine(const tc_pair *pair, tercel_verdict *verdict) {
    tc_tally tally = {0};
    tc_tally_tensors(&tally, &pair->got, &pair->want);
    const double cosine =
        isinf(tally.worst) ? NAN : tally.products / sqrt(tally.got_squares * tally.want_squares);
    const double length = sqrt(tally.got_squares / tally.want_squares);
    remark(verdict, "", "low precision, so judged by cosine: %.5f", cosine);
    if (!(cosine >= min_cosine))
        remark(verdict, ", ", "under %g", min_cosine);
    else if (fabs(length - 1) > max_length_change)
        remark(verdict, ", ", "but values are %.3g times as large as expected", length);
    else if (!same_best(pair))
        remark(verdict, ", ", "but the best class or box differs");
    else
        verdict->passed = true;
}

static tc_shape position_of(const tc_tensor *tensor, size_t index) {
    tc_shape position = tensor->shape;
    for (int axis = position.rank; axis-- > 0; index /= (size_t)tensor->shape.dims[axis])
        position.dims[axis] = (int64_t)(index % (size_t)tensor->shape.dims[axis]);
    return position;
}

static double error_between(double got, double want) {
    if (tc_within((tc_allowance){0}, got, want)) return 0;
    return isnan(got - want) ? INFINITY : fabs(got - want);
}

/* Neither the elements that --ptol lets miss nor replaced rows count against their channels. */
static void forgive_misses(const tercel_tolerance *tolerance, const tc_pair *pair) {
    double *got = pair->got.data;
    const double *want = pair->want.data;
    for (size_t i = 0; i < pair->count; i++) {
        const bool replaced = pair->replaced && pair->replaced[i / (pair->count / pair->rows)];
        if (tolerance->low_precision ? replaced : !tc_within(pair->margin, got[i], want[i]))
            got[i] = want[i];
    }
}

static tc_status judge_channels(tc_pool *pool, const tercel_tolerance *tolerance,
                                const tc_pair *pair, tercel_verdict *verdict) {
    /* An absolute tolerance from the user is the scale of every channel. */
    if (!pair->drifts || tolerance->atol || verdict->max_error == 0) return TERCEL_OK;
    forgive_misses(tolerance, pair);
    const tercel_channel_tolerance allowed = {TERCEL_INIT(tercel_channel_tolerance),
                                              .arithmetic = tolerance->arithmetic,
                                              .rtol = pair->margin.relative, .atol = least_error};
    tercel_wrong_channel wrong;
    TC_TRY(tc_find_wrong_channel(pool, &pair->got, &pair->want, &allowed, &wrong));
    if (!wrong.found) return TERCEL_OK;
    verdict->passed = false;
    remark(verdict, ", but ",
           "channel %zu on axis %zu is off by %.3g, and its values reach only %.3g", wrong.index,
           wrong.axis, wrong.error, wrong.scale);
    return TERCEL_OK;
}

static void judge_numbers(const tercel_tolerance *tolerance, const tc_pair *pair,
                          tercel_verdict *verdict) {
    const double *got = pair->got.data, *want = pair->want.data;
    size_t misses = 0, worst = 0;
    double worst_error = -1;
    for (size_t i = 0; i < pair->count; i++) {
        const double error = error_between(got[i], want[i]);
        verdict->max_error = fmax(verdict->max_error, error);
        verdict->error_sum += error;
        if (tc_within(pair->margin, got[i], want[i])) continue;
        misses++;
        if (error <= worst_error) continue;
        worst = i;
        worst_error = error;
    }
    verdict->missed = misses;
    verdict->elements = pair->count;
    const double percentage = misses ? 100.0 * (double)misses / (double)pair->count : 0;
    verdict->passed = percentage <= (tolerance->ptol ? *tolerance->ptol : 0);
    if (misses && tolerance->low_precision && pair->drifts) {
        judge_by_cosine(pair, verdict);
    } else if (misses) {
        const tc_shape place = position_of(&pair->want, worst);
        remark(verdict, "",
               "%zu of %zu elements differ (%.3g%%); worst at %s: got %.9g, expected %.9g", misses,
               pair->count, percentage, TC_SHAPE_TEXT(&place), got[worst], want[worst]);
    }
}

static tc_status judge_pair(tc_pool *pool, const tercel_tolerance *tolerance, const tc_pair *pair,
                            const char *fault, tercel_verdict *verdict) {
    judge_numbers(tolerance, pair, verdict);
    if (verdict->passed) TC_TRY(judge_channels(pool, tolerance, pair, verdict));
    if (verdict->passed && *fault) {
        verdict->passed = false;
        remark(verdict, ", but ", "%s", fault);
    }
    if (pair->moved_rows)
        remark(verdict, "; ", "%zu rows with near-tied scores matched regardless of order",
               pair->moved_rows);
    return TERCEL_OK;
}

/* ---- Outputs --------------------------------------------------------------------------------- */

static tc_status judge_outputs(tc_pool *pool, const tercel_tolerance *tolerance,
                               const tc_tensor *const *got, const tc_tensor *const *want,
                               tc_pair *pairs, size_t count, tercel_verdict *verdicts);

static void judge_strings(const tc_tensor *got, const tc_tensor *want, tercel_verdict *verdict) {
    enum { MOST_SHOWN = 400 };
    const tercel_string *a = got->data, *b = want->data;
    for (size_t i = 0; i < (size_t)tc_count(want); i++) {
        if (a[i].size == b[i].size && (!a[i].size || memcmp(a[i].data, b[i].data, a[i].size) == 0))
            continue;
        const tc_shape place = position_of(want, i);
        remark(verdict, "", "at %s: got '%.*s', expected '%.*s'", TC_SHAPE_TEXT(&place),
               (int)TC_MIN(a[i].size, MOST_SHOWN), a[i].data, (int)TC_MIN(b[i].size, MOST_SHOWN),
               b[i].data);
        return;
    }
    verdict->passed = true;
}

static tc_status judge_members(tc_pool *pool, const tercel_tolerance *tolerance,
                               const tc_tensor *got, const tc_tensor *want,
                               tercel_verdict *verdict) {
    const size_t count = (size_t)tc_count(want);
    tercel_verdict *verdicts;
    tc_pair *pairs;
    TC_NEW(verdicts, pool, count);
    TC_NEW(pairs, pool, count);
    TC_TRY(judge_outputs(pool, tolerance, got->data, want->data, pairs, count, verdicts));
    verdict->passed = true;
    for (size_t i = 0; i < count; i++) {
        verdict->passed &= verdicts[i].passed;
        verdict->max_error = fmax(verdict->max_error, verdicts[i].max_error);
        verdict->error_sum += verdicts[i].error_sum;
        verdict->missed += verdicts[i].missed;
        verdict->elements += verdicts[i].elements;
        if (*verdicts[i].remark) remark(verdict, "; ", "element %zu: %s", i, verdicts[i].remark);
    }
    return TERCEL_OK;
}

/* As doubles, with a complex number as two. */
static tc_status widen(tc_pool *pool, const tc_tensor *tensor, tc_tensor *wide) {
    const bool is_complex = tc_type_is(tensor->type, TC_COMPLEX);
    const tercel_type type = is_complex ? tc_as_real_parts(tensor).type : tensor->type;
    *wide = (tc_tensor){TERCEL_FLOAT64, is_complex ? TC_SHAPE(tc_count(tensor), 2) : tensor->shape};
    TC_TRY_MEMORY(wide->data = tc_pool_uninitialized(pool, tc_bytes(wide), 1));
    tc_convert(type, tensor->data, TERCEL_FLOAT64, wide->data, tc_count(wide));
    return TERCEL_OK;
}

/* Doubles cannot tell 64-bit integers apart beyond 2^53. */
static bool wide_integers_differ(const tc_tensor *got, const tc_tensor *want, const tc_pair *pair) {
    if (want->type != TERCEL_INT64 && want->type != TERCEL_UINT64) return false;
    if (pair->margin.relative > 0 || pair->margin.absolute > 0) return false;
    const double *a = pair->got.data, *b = pair->want.data;
    const uint64_t *exact_a = got->data, *exact_b = want->data;
    for (size_t i = 0; i < pair->count; i++)
        if (a[i] == b[i] && exact_a[i] != exact_b[i]) return true;
    return false;
}

/* Decides the verdict, or else fills `pair` for the numbers to be judged. */
static tc_status start_judging(tc_pool *pool, const tercel_tolerance *tolerance,
                               const tc_tensor *got, const tc_tensor *want, tc_pair *pair,
                               tercel_verdict *verdict) {
    const bool nothing = want->type == TERCEL_UNDEFINED;
    if (got->type != want->type || (!nothing && !tc_shape_equal(&got->shape, &want->shape))) {
        remark(verdict, "", "got %s %s, expected %s %s", tc_type_name(got->type),
               TC_SHAPE_TEXT(&got->shape), tc_type_name(want->type), TC_SHAPE_TEXT(&want->shape));
    } else if (tc_type_is(want->type, TC_CONTAINERS)) {
        return judge_members(pool, tolerance, got, want, verdict);
    } else if (nothing || tolerance->shape_only || tc_count(want) == 0) {
        verdict->passed = true;
    } else if (want->type == TERCEL_STRING) {
        judge_strings(got, want, verdict);
    } else {
        TC_TRY(widen(pool, got, &pair->got));
        TC_TRY(widen(pool, want, &pair->want));
        pair->count = (size_t)tc_count(&pair->want);
        pair->margin =
            tc_margin_for(tolerance, want->type, largest_finite(pair->want.data, pair->count));
        pair->type = want->type;
        pair->drifts = tc_type_is(want->type, TC_REALS) || want->type == TERCEL_UINT8 ||
                       want->type == TERCEL_INT8;
        if (wide_integers_differ(got, want, pair))
            remark(verdict, "", "64-bit integers differ in their last digits");
    }
    return TERCEL_OK;
}

/* `pairs` come with their roles, and `verdicts` as zeros. */
static tc_status judge_outputs(tc_pool *pool, const tercel_tolerance *tolerance,
                               const tc_tensor *const *got, const tc_tensor *const *want,
                               tc_pair *pairs, size_t count, tercel_verdict *verdicts) {
    for (size_t i = 0; i < count; i++) {
        verdicts[i].passed = !want[i];
        if (want[i])
            TC_TRY(start_judging(pool, tolerance, got[i], want[i], &pairs[i], &verdicts[i]));
    }
    if (tolerance->ranks_rows)
        TC_TRY(tc_align_rows(pool, tolerance, pairs, count,
                             tolerance->low_precision ? tie_fraction : 0));
    for (size_t i = 0; i < count; i++) {
        if (!pairs[i].count || *verdicts[i].remark) continue;
        char fault[128] = "";
        if (tolerance->low_precision)
            tc_find_detection_fault(tolerance, pairs, count, &pairs[i], fault, sizeof fault);
        TC_TRY(judge_pair(pool, tolerance, &pairs[i], fault, &verdicts[i]));
    }
    return TERCEL_OK;
}

static tc_status verify(tc_pool *pool, const tercel_context *context,
                        const tercel_tolerance *tolerance, const tercel_tensor *const *expected,
                        tercel_verdict *verdicts) {
    tc_results results;
    TC_TRY(tc_list_results(pool, context, &results));
    const tc_tensor **got, **want;
    tc_tensor *imported;
    tc_pair *pairs;
    TC_NEW(got, pool, results.count);
    TC_NEW(want, pool, results.count);
    TC_NEW(imported, pool, results.count);
    TC_NEW(pairs, pool, results.count);
    for (size_t i = 0; i < results.count; i++) {
        verdicts[i] = (tercel_verdict){0};
        if (!expected[i]) continue;
        TC_TRY_IN(tc_import_host(pool, context->model->settings->limits, expected[i], &imported[i]),
                  "what is expected of output '%s'", results.ports[i]->name);
        TC_REQUIRE_ARGUMENT(imported[i].data || !tc_bytes(&imported[i]),
                            "what is expected of output '%s' has no data", results.ports[i]->name);
        got[i] = &results.tensors[i];
        want[i] = &imported[i];
        pairs[i].role = tercel_context_output_role(context, i);
    }
    return judge_outputs(pool, tolerance, got, want, pairs, results.count, verdicts);
}

tercel_status tercel_context_verify(const tercel_context *context,
                                    const tercel_tolerance *tolerance,
                                    const tercel_tensor *const *expected,
                                    tercel_verdict *verdicts) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(expected);
    TC_REQUIRE_POINTER(verdicts);
    tercel_tolerance ours;
    TC_TRY(tc_read_sized("tercel_tolerance", tolerance, &ours, sizeof ours));
    TC_REQUIRE_ARGUMENT((unsigned)ours.arithmetic <= TERCEL_ARITHMETIC_8_BIT,
                        "%d is no tercel_arithmetic", (int)ours.arithmetic);
    tc_pool pool = {.allocator = &tc_system_allocator}; /* the model's limits are for its runs */
    const tc_status status = verify(&pool, context, &ours, expected, verdicts);
    tc_pool_free(&pool);
    return tc_public_status(status);
}
