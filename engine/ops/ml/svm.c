/* SVMRegressor and SVMClassifier, whose attributes are those of a LIBSVM model. */
#include "engine/ops/ml/scores.h"

#include <inttypes.h>
#include <math.h>

typedef enum kernel_kind { LINEAR, POLYNOMIAL, RBF, SIGMOID } kernel_kind;

typedef struct svm_params {
    tc_predictor predictor;
    kernel_kind kernel;
    double gamma, offset, degree;
    int64_t vector_count; /* 0 if the coefficients apply to the features themselves */
    tc_floats vectors, coefficients, rho;
    bool one_class;
    int64_t classes;
    int64_t *class_starts;        /* where each class's vectors begin, and then their end */
    tc_floats slopes, intercepts; /* of each pair's probability, if it has one */
} svm_params;

static double apply_kernel(const svm_params *svm, const tc_row *row, int64_t index) {
    const float *vector = svm->vectors.items + index * row->feature_count;
    if (svm->kernel == RBF) {
        double distance = 0;
        for (int64_t i = 0; i < row->feature_count; i++)
            distance += (row->features[i] - vector[i]) * (row->features[i] - vector[i]);
        return exp(-svm->gamma * distance);
    }
    const double dot = tc_dot_features(row, vector), scaled = svm->gamma * dot + svm->offset;
    if (svm->kernel == LINEAR) return dot;
    return svm->kernel == POLYNOMIAL ? pow(scaled, svm->degree) : tanh(scaled);
}

/* Each support vector has `equations` coefficients; with none of those, each feature has. */
static tc_status parse_machine(tc_parse *p, svm_params *svm, int64_t equations) {
    svm->kernel = (kernel_kind)tc_attribute_choice(p, "kernel_type",
                                                   TC_CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
    const tc_floats settings = tc_attribute_floats(p, "kernel_params");
    TC_REQUIRE(settings.count == 0 || settings.count == 3,
               "kernel_params must have 3 entries, but has %zu", settings.count);
    if (settings.count) {
        svm->gamma = settings.items[0];
        svm->offset = settings.items[1];
        svm->degree = settings.items[2];
    }
    svm->vectors = tc_attribute_floats(p, "support_vectors");
    svm->coefficients = tc_attribute_floats(p, "coefficients");
    svm->rho = tc_attribute_floats(p, "rho");
    TC_REQUIRE(svm->rho.count > 0, "the attribute 'rho' is required");
    const int64_t vectors = svm->vector_count, count = (int64_t)svm->coefficients.count;
    TC_REQUIRE(vectors >= 0 && (!vectors || (int64_t)svm->vectors.count % vectors == 0),
               "support_vectors does not hold %" PRId64 " vectors", vectors);
    TC_REQUIRE(count > 0 && count % equations == 0 && (!vectors || count / equations == vectors),
               "%" PRId64 " coefficients do not make %" PRId64 " equations on %" PRId64 " vectors",
               count, equations, vectors);
    TC_REQUIRE(!vectors || svm->vectors.count, "the attribute 'support_vectors' is required");
    svm->predictor.feature_count =
        vectors ? (int64_t)svm->vectors.count / vectors : count / equations;
    svm->predictor.transform = tc_parse_transform(p);
    return TERCEL_OK;
}

static tc_status score_regressor(const void *params, tc_row *row) {
    const svm_params *svm = params;
    double sum = svm->rho.items[0];
    if (svm->vector_count == 0) sum += tc_dot_features(row, svm->coefficients.items);
    for (int64_t i = 0; i < svm->vector_count; i++)
        sum += svm->coefficients.items[i] * apply_kernel(svm, row, i);
    row->scores[0] = !svm->one_class ? sum : sum > 0 ? 1 : -1;
    return TERCEL_OK;
}

static tc_status parse_regressor(tc_parse *p, void *params) {
    svm_params *svm = params;
    svm->predictor = (tc_predictor){score_regressor, .score_count = 1};
    svm->one_class = tc_attribute_flag(p, "one_class", false);
    svm->vector_count = tc_attribute_int(p, "n_supports", 0);
    return parse_machine(p, svm, 1);
}

static tc_status score_hyperplanes(const void *params, tc_row *row) {
    const svm_params *svm = params;
    for (int64_t k = 0; k < svm->classes; k++)
        row->scores[k] = svm->rho.items[0] +
                         tc_dot_features(row, svm->coefficients.items + k * row->feature_count);
    return TERCEL_OK;
}

/* What the vectors of class `own` add to the decision between it and class `other`. */
static double class_share(const svm_params *svm, const double *kernels, int64_t own,
                          int64_t other) {
    const float *coefficients =
        svm->coefficients.items + (other > own ? other - 1 : other) * svm->vector_count;
    double sum = 0;
    for (int64_t i = svm->class_starts[own]; i < svm->class_starts[own + 1]; i++)
        sum += coefficients[i] * kernels[i];
    return sum;
}

/* Row t of Q times p, where Q is the matrix of Wu, Lin and Weng's second method of coupling.
 * odds[i * n + j] is the probability of class i against class j, and 0 where i is j. */
static double coupling_product(const double *odds, int64_t n, int64_t t, const double *p) {
    double sum = 0;
    for (int64_t j = 0; j < n; j++)
        sum += odds[j * n + t] * (odds[j * n + t] * p[t] - odds[t * n + j] * p[j]);
    return sum;
}

/* p times Q times p; `residual` is the largest distance from that of an entry of Q times p. */
static double coupling_value(const double *odds, int64_t n, const double *p, double *residual) {
    double value = 0, least = INFINITY, most = -INFINITY;
    for (int64_t t = 0; t < n; t++) {
        const double product = coupling_product(odds, n, t, p);
        value += p[t] * product;
        least = fmin(least, product);
        most = fmax(most, product);
    }
    *residual = fmax(most - value, value - least);
    return value;
}

/* Minimises p Q p over probabilities, one coordinate at a time. It stops where LIBSVM does, which
 * is well short of the minimum, so that the results are those of the trained model. */
static void couple(const double *odds, int64_t n, double *p) {
    enum { MOST_SWEEPS = 100 };
    const double tolerance = 0.005 / (double)n;
    for (int64_t t = 0; t < n; t++) p[t] = 1 / (double)n;
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        double residual, value = coupling_value(odds, n, p, &residual);
        if (residual < tolerance) return;
        for (int64_t t = 0; t < n; t++) {
            double diagonal = 0;
            for (int64_t j = 0; j < n; j++) diagonal += odds[j * n + t] * odds[j * n + t];
            const double product = coupling_product(odds, n, t, p);
            const double step = (value - product) / diagonal, total = 1 + step;
            value = (value + step * (step * diagonal + 2 * product)) / (total * total);
            p[t] += step;
            for (int64_t j = 0; j < n; j++) p[j] /= total;
        }
    }
}

static double pair_probability(const svm_params *svm, int64_t pair, double decision) {
    const double least = 1e-7;
    const double exponent = decision * svm->slopes.items[pair] + svm->intercepts.items[pair];
    return fmin(fmax(1 / (1 + exp(exponent)), least), 1 - least);
}

/* Every pair of classes votes. The scores are their decisions, or the classes' probabilities. */
static tc_status score_pairs(const void *params, tc_row *row) {
    const svm_params *svm = params;
    const int64_t n = svm->classes;
    double *kernels = row->scratch, *votes = kernels + svm->vector_count, *odds = votes + n;
    for (int64_t i = 0; i < svm->vector_count; i++) kernels[i] = apply_kernel(svm, row, i);
    for (int64_t i = 0, pair = 0; i < n; i++) {
        for (int64_t j = i + 1; j < n; j++, pair++) {
            const double decision = class_share(svm, kernels, i, j) +
                                    class_share(svm, kernels, j, i) + svm->rho.items[pair];
            votes[decision > 0 ? i : j]++;
            if (svm->slopes.count) {
                odds[i * n + j] = pair_probability(svm, pair, decision);
                odds[j * n + i] = 1 - odds[i * n + j];
            } else {
                row->scores[pair] = decision;
            }
        }
        if (row->label < 0 || votes[i] > votes[row->label]) row->label = i;
    }
    if (svm->slopes.count)
        couple(odds, n, row->scores);
    else if (n == 2)
        tc_spread_margin(row);
    return TERCEL_OK;
}

static tc_status parse_pairs(tc_parse *p, svm_params *svm) {
    const int64_t n = svm->classes;
    TC_REQUIRE(n >= 2, "it needs at least two classes");
    TC_TRY(parse_machine(p, svm, n - 1));
    const size_t pairs = (size_t)n * (size_t)(n - 1) / 2;
    svm->slopes = tc_attribute_floats(p, "prob_a");
    svm->intercepts = tc_attribute_floats(p, "prob_b");
    TC_REQUIRE(svm->rho.count == pairs && svm->slopes.count == svm->intercepts.count &&
                   (svm->slopes.count == 0 || svm->slopes.count == pairs),
               "rho, prob_a and prob_b must have an entry for each of %zu pairs of classes", pairs);
    svm->predictor.score = score_pairs;
    svm->predictor.score_count = svm->slopes.count || n == 2 ? n : (int64_t)pairs;
    svm->predictor.scratch_count = svm->vector_count + n + n * n;
    return TERCEL_OK;
}

static tc_status parse_classifier(tc_parse *p, void *params) {
    svm_params *svm = params;
    TC_TRY(tc_parse_labels(p, &svm->predictor.labels));
    svm->classes = tc_count(&svm->predictor.labels);
    const tc_ints sizes = tc_attribute_ints(p, "vectors_per_class");
    TC_REQUIRE(sizes.count == 0 || (int64_t)sizes.count == svm->classes,
               "vectors_per_class has %zu entries for %" PRId64 " classes", sizes.count,
               svm->classes);
    TC_NEW(svm->class_starts, p->graph->pool, sizes.count + 1);
    for (size_t i = 0; i < sizes.count; i++) {
        TC_REQUIRE(sizes.items[i] >= 0 && !__builtin_add_overflow(svm->vector_count, sizes.items[i],
                                                                  &svm->vector_count),
                   "vectors_per_class holds %" PRId64 ", which is no count", sizes.items[i]);
        svm->class_starts[i + 1] = svm->vector_count;
    }
    if (svm->vector_count) return parse_pairs(p, svm);
    TC_IGNORE_ATTRIBUTES(p, "prob_a", "prob_b"); /* they are for pairs of classes */
    svm->predictor.score = score_hyperplanes;
    svm->predictor.score_count = svm->classes;
    return parse_machine(p, svm, svm->classes);
}

TC_PREDICTOR(SVMRegressor, 1, 1, svm_params, parse_regressor);
TC_PREDICTOR(SVMClassifier, 1, 2, svm_params, parse_classifier);
