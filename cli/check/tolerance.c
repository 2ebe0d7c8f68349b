/* The element rule, and the cosine rule that low-precision networks fall back on. What passes
 * either must also be right in each channel. */
#include "cli/check/tolerance.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"
#include "cli/check/detections.h"
#include "cli/check/rows.h"

static const double default_rtol = 1e-3, default_atol = 1e-4;
static const double min_cosine = 0.99;
static const double max_length_change = 0.1; /* the cosine alone would pass any scaling */
static const double tie_fraction = 0.02;     /* of the largest value: as good as the best */
static const double least_error = 0x1p-22;   /* what a sigmoid or tanh loses near its ends */
enum { MIN_DRIFTING_LAYERS = 3 };

static bool name_has_any(const char *name, const char *const *parts) {
    for (; *parts; parts++)
        if (strstr(name, *parts)) return true;
    return false;
}

static bool has_port_of(const tercel_graph_info *graph, tercel_type type) {
    bool found = false;
    for (size_t i = 0; i < graph->input_count; i++) found |= graph->inputs[i]->type == type;
    for (size_t i = 0; i < graph->output_count; i++) found |= graph->outputs[i]->type == type;
    return found;
}

static tercel_arithmetic arithmetic_of(const tercel_graph_info *graph, tercel_precision precision) {
    static const char *const quantized[] = {"QuantizeLinear", "QLinear", "Integer", "QGemm", NULL};
    for (size_t i = 0; i < graph->operator_count; i++)
        if (name_has_any(graph->operators[i]->name, quantized)) return TERCEL_ARITHMETIC_8_BIT;
    if (has_port_of(graph, TERCEL_BFLOAT16)) return TERCEL_ARITHMETIC_8_BIT;
    const bool rounds = precision == TERCEL_PRECISION_TF32 || precision == TERCEL_PRECISION_FP16;
    return rounds || has_port_of(graph, TERCEL_FLOAT16) ? TERCEL_ARITHMETIC_16_BIT
                                                        : TERCEL_ARITHMETIC_FLOAT32;
}

void tc_tolerance_for_model(const tercel_graph_info *graph, tercel_precision precision,
                            tc_tolerance *tolerance) {
    static const char *const layer[] = {"Conv", "MatMul", "Gemm", "Attention", "LSTM", "GRU", NULL};
    static const char *const ranking[] = {"TopK", "NMS", "NonMaxSuppression", NULL};
    bool ranks = false;
    size_t layers = 0;
    for (size_t i = 0; i < graph->operator_count; i++) {
        const tercel_operator_use *use = graph->operators[i];
        if (name_has_any(use->name, layer)) layers += use->count;
        ranks |= name_has_any(use->name, ranking);
    }
    tolerance->arithmetic = arithmetic_of(graph, precision);
    const bool coarse = tolerance->arithmetic != TERCEL_ARITHMETIC_FLOAT32;
    /* A tolerance from the user is meant as given. A lone node gets its scores, ties and all. */
    tolerance->low_precision = coarse && layers >= MIN_DRIFTING_LAYERS && !tolerance->rtol.given &&
                               !tolerance->atol.given && !tolerance->ptol.given;
    tolerance->ranks_rows = ranks && graph->node_count > 1;
}

static double largest_finite(const double *values, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i])) largest = fmax(largest, fabs(values[i]));
    return largest;
}

tc_margin tc_margin_for(const tc_tolerance *tolerance, tercel_type type, const double *want,
                        size_t count) {
    tc_margin usual = {0}; /* integers are classes, counts and indices: exact */
    if (!tc_holds_integers(type) && type != TERCEL_BOOL) {
        /* Two units in the last place, for types too coarse for the usual figure. */
        usual.relative = type == TERCEL_FLOAT16    ? 0x1p-9
                         : type == TERCEL_BFLOAT16 ? 0x1p-6
                                                   : default_rtol;
        usual.absolute = default_atol * fmax(1, largest_finite(want, count));
    }
    return (tc_margin){tc_amount_or(tolerance->rtol, usual.relative),
                       tc_amount_or(tolerance->atol, usual.absolute)};
}

static size_t best_index(const double *values, size_t count, size_t columns, size_t first_column) {
    size_t best = first_column;
    for (size_t i = best; i < count; i++)
        if (i % columns >= first_column && values[i] > values[best]) best = i;
    return best;
}

/* A vector for each item has a best class, and a table of probabilities a best box and class, where
 * a softmax's first column is the background. Box offsets and feature maps have no best. */
static bool same_best(const tc_pair *pair) {
    const tercel_tensor *shape = &pair->want->view;
    const double *got = pair->got->data, *want = pair->want->data;
    const size_t items = shape->rank > 1 ? (size_t)shape->shape[0] : 1, size = pair->count / items;
    size_t long_axes = 0, columns = 1;
    for (size_t axis = shape->rank > 1; axis < shape->rank; axis++) {
        long_axes += shape->shape[axis] > 1;
        if (shape->shape[axis] > 1) columns = (size_t)shape->shape[axis];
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

static void judge_by_cosine(const tc_pair *pair, tc_verdict *verdict) {
    const double *got = pair->got->data, *want = pair->want->data;
    double product = 0, got_squares = 0, want_squares = 0;
    for (size_t i = 0; i < pair->count; i++) {
        if (!isfinite(want[i]) && tc_within((tc_margin){0}, got[i], want[i])) continue;
        product += got[i] * want[i];
        got_squares += got[i] * got[i];
        want_squares += want[i] * want[i];
    }
    const double cosine = product / sqrt(got_squares * want_squares);
    const double length = sqrt(got_squares / want_squares);
    char *remark = tc_text("low precision, so judged by cosine: %.5f", cosine);
    if (!(cosine >= min_cosine)) {
        tc_text_join(&remark, ", ", "under %g", min_cosine);
    } else if (fabs(length - 1) > max_length_change) {
        tc_text_join(&remark, ", ", "but values are %.3g times as large as expected", length);
    } else if (!same_best(pair)) {
        tc_text_join(&remark, ", ", "but the best class or box differs");
    } else {
        verdict->passed = true;
    }
    verdict->remark = remark;
}

static tc_phrase position_text(const tercel_tensor *tensor, size_t index) {
    int64_t *position = tc_zeroed(tensor->rank, sizeof *position);
    for (size_t axis = tensor->rank; axis-- > 0; index /= (size_t)tensor->shape[axis])
        position[axis] = (int64_t)(index % (size_t)tensor->shape[axis]);
    const tc_phrase phrase = tc_shape_text(tensor->rank, position);
    free(position);
    return phrase;
}

static double error_between(double got, double want) {
    if (tc_within((tc_margin){0}, got, want)) return 0;
    return isnan(got - want) ? INFINITY : fabs(got - want);
}

/* Neither the elements that --ptol lets miss nor replaced rows count against their channels. */
static void forgive_misses(const tc_tolerance *tolerance, const tc_pair *pair) {
    double *got = pair->got->data;
    const double *want = pair->want->data;
    for (size_t i = 0; i < pair->count; i++) {
        const bool replaced = pair->replaced && pair->replaced[i / (pair->count / pair->rows)];
        if (tolerance->low_precision ? replaced : !tc_within(pair->margin, got[i], want[i]))
            got[i] = want[i];
    }
}

static tc_exit judge_channels(const tc_tolerance *tolerance, const tc_pair *pair,
                              tc_verdict *verdict) {
    /* An absolute tolerance from the user is the scale of every channel. */
    if (!pair->drifts || tolerance->atol.given || verdict->max_error == 0) return TC_EXIT_OK;
    forgive_misses(tolerance, pair);
    const tercel_channel_tolerance allowed = {TERCEL_INIT(tercel_channel_tolerance),
                                              .arithmetic = tolerance->arithmetic,
                                              .rtol = pair->margin.relative, .atol = least_error};
    tercel_wrong_channel wrong;
    TC_NEED(tc_from_library(
        tercel_find_wrong_channel(&pair->got->view, &pair->want->view, &allowed, &wrong)));
    if (!wrong.found) return TC_EXIT_OK;
    verdict->passed = false;
    tc_text_join(&verdict->remark, ", but ",
                 "channel %zu on axis %zu is off by %.3g, and its values reach only %.3g",
                 wrong.index, wrong.axis, wrong.error, wrong.scale);
    return TC_EXIT_OK;
}

static void judge_numbers(const tc_tolerance *tolerance, const tc_pair *pair, tc_verdict *verdict) {
    const double *got = pair->got->data, *want = pair->want->data;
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
    verdict->passed = percentage <= tolerance->ptol.value;
    if (misses && tolerance->low_precision && pair->drifts) {
        judge_by_cosine(pair, verdict);
    } else if (misses) {
        verdict->remark =
            tc_text("%zu of %zu elements differ (%.3g%%); worst at %s: got %.9g, expected %.9g",
                    misses, pair->count, percentage, position_text(&pair->want->view, worst).text,
                    got[worst], want[worst]);
    }
}

static tc_exit judge_pair(const tc_tolerance *tolerance, const tc_pair *pair, const char *fault,
                          tc_verdict *verdict) {
    judge_numbers(tolerance, pair, verdict);
    if (verdict->passed) TC_NEED(judge_channels(tolerance, pair, verdict));
    if (verdict->passed && fault) {
        verdict->passed = false;
        tc_text_join(&verdict->remark, ", but ", "%s", fault);
    }
    if (pair->moved_rows)
        tc_text_join(&verdict->remark, "; ",
                     "%zu rows with near-tied scores matched regardless of order",
                     pair->moved_rows);
    return TC_EXIT_OK;
}

static void judge_strings(const tercel_tensor *got, const tercel_tensor *want,
                          tc_verdict *verdict) {
    const tercel_string *a = got->data, *b = want->data;
    for (size_t i = 0, count = tercel_tensor_count(want); i < count; i++) {
        if (a[i].size == b[i].size && (!a[i].size || memcmp(a[i].data, b[i].data, a[i].size) == 0))
            continue;
        verdict->remark = tc_text("at %s: got '%.*s', expected '%.*s'", position_text(want, i).text,
                                  (int)a[i].size, a[i].data, (int)b[i].size, b[i].data);
        return;
    }
    verdict->passed = true;
}

static tc_exit judge_elements(const tc_tolerance *tolerance, const tercel_tensor *got,
                              const tercel_tensor *want, tc_verdict *verdict) {
    const size_t count = tercel_tensor_count(want);
    tc_verdict *verdicts = tc_zeroed(count, sizeof *verdicts);
    const tc_exit status =
        tc_judge_outputs(tolerance, got->data, want->data, NULL, count, verdicts);
    verdict->passed = true;
    for (size_t i = 0; i < count; i++) {
        verdict->passed &= verdicts[i].passed;
        verdict->max_error = fmax(verdict->max_error, verdicts[i].max_error);
        verdict->error_sum += verdicts[i].error_sum;
        verdict->missed += verdicts[i].missed;
        verdict->elements += verdicts[i].elements;
        if (verdicts[i].remark)
            tc_text_join(&verdict->remark, "; ", "element %zu: %s", i, verdicts[i].remark);
        free(verdicts[i].remark);
    }
    free(verdicts);
    return status;
}

/* As doubles, with a complex number as two. */
static tc_exit widen(const tercel_tensor *tensor, tc_array **wide) {
    tercel_tensor view = *tensor;
    const int64_t parts[] = {(int64_t)tercel_tensor_count(tensor), 2};
    if (view.type == TERCEL_COMPLEX64 || view.type == TERCEL_COMPLEX128) {
        view.type = view.type == TERCEL_COMPLEX64 ? TERCEL_FLOAT32 : TERCEL_FLOAT64;
        view.rank = 2;
        view.shape = parts;
    }
    return tc_array_convert(&view, TERCEL_FLOAT64, wide);
}

/* Doubles cannot tell 64-bit integers apart beyond 2^53. */
static bool wide_integers_differ(const tercel_tensor *got, const tercel_tensor *want,
                                 const tc_pair *pair) {
    if (want->type != TERCEL_INT64 && want->type != TERCEL_UINT64) return false;
    if (pair->margin.relative > 0 || pair->margin.absolute > 0) return false;
    const double *a = pair->got->data, *b = pair->want->data;
    const uint64_t *exact_a = got->data, *exact_b = want->data;
    for (size_t i = 0; i < pair->count; i++)
        if (a[i] == b[i] && exact_a[i] != exact_b[i]) return true;
    return false;
}

/* Decides the verdict, or else fills `pair` for the numbers to be judged. */
static tc_exit start_judging(const tc_tolerance *tolerance, const tercel_tensor *got,
                             const tercel_tensor *want, tc_pair *pair, tc_verdict *verdict) {
    const bool nothing = want->type == TERCEL_UNDEFINED;
    if (got->type != want->type || (!nothing && !tc_shapes_equal(got, want))) {
        verdict->remark =
            tc_text("got %s %s, expected %s %s", tercel_type_name(got->type),
                    tc_shape_text(got->rank, got->shape).text, tercel_type_name(want->type),
                    tc_shape_text(want->rank, want->shape).text);
    } else if (tc_holds_tensors(want->type)) {
        return judge_elements(tolerance, got, want, verdict);
    } else if (nothing || tolerance->shape_only) {
        verdict->passed = true;
    } else if (want->type == TERCEL_STRING) {
        judge_strings(got, want, verdict);
    } else {
        TC_NEED(widen(got, &pair->got));
        TC_NEED(widen(want, &pair->want));
        pair->count = tercel_tensor_count(&pair->want->view);
        pair->margin = tc_margin_for(tolerance, want->type, pair->want->data, pair->count);
        pair->type = want->type;
        pair->drifts =
            tc_holds_floats(want->type) || want->type == TERCEL_UINT8 || want->type == TERCEL_INT8;
        if (wide_integers_differ(got, want, pair))
            verdict->remark = tc_text_copy("64-bit integers differ in their last digits");
    }
    return TC_EXIT_OK;
}

tc_exit tc_judge_outputs(const tc_tolerance *tolerance, const tercel_tensor *const *got,
                         const tercel_tensor *const *want, const tercel_role *roles, size_t count,
                         tc_verdict *verdicts) {
    tc_pair *pairs = tc_zeroed(count, sizeof *pairs);
    tc_exit status = TC_EXIT_OK;
    for (size_t i = 0; i < count && status == TC_EXIT_OK; i++) {
        pairs[i].role = roles ? roles[i] : TERCEL_ROLE_NONE;
        status = start_judging(tolerance, got[i], want[i], &pairs[i], &verdicts[i]);
    }
    if (status == TC_EXIT_OK && tolerance->ranks_rows)
        tc_align_rows(tolerance, pairs, count, tolerance->low_precision ? tie_fraction : 0);
    for (size_t i = 0; i < count && status == TC_EXIT_OK; i++) {
        if (!pairs[i].want || verdicts[i].remark) continue;
        char *fault = tolerance->low_precision
                          ? tc_detection_fault(tolerance, pairs, count, &pairs[i])
                          : NULL;
        status = judge_pair(tolerance, &pairs[i], fault, &verdicts[i]);
        free(fault);
    }
    for (size_t i = 0; i < count; i++) {
        tc_array_free(pairs[i].got);
        tc_array_free(pairs[i].want);
        free(pairs[i].replaced);
    }
    free(pairs);
    return status;
}
