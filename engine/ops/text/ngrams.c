/* TfIdfVectorizer. */
#include "engine/ops/text/lookup.h"

#include <inttypes.h>
#include <string.h>

typedef enum weighting { TF, IDF, TFIDF } weighting;

typedef struct ngram_params {
    weighting mode;
    bool textual;
    int64_t shortest, longest, most_skips, width;
    tc_lookup positions; /* of each n-gram in these two: */
    tc_ints columns;
    tc_floats weights; /* or empty */
} ngram_params;

/* The pool holds the 1-grams, then the 2-grams and so on, each group from its entry of `starts`. */
static tc_status index_pool(ngram_params *ngrams, const tc_tensor *pool, tc_ints starts) {
    size_t indexed = 0;
    for (size_t group = 0; group < starts.count; group++) {
        const int64_t length = (int64_t)group + 1, start = starts.items[group];
        const int64_t end = group + 1 < starts.count ? starts.items[group + 1] : tc_count(pool);
        TC_REQUIRE(start >= 0 && start <= end && end <= tc_count(pool) &&
                       (end - start) % length == 0,
                   "ngram_counts does not cut the pool into whole %" PRId64 "-grams", length);
        for (int64_t at = start; at < end; at += length) {
            TC_REQUIRE(indexed < ngrams->columns.count,
                       "the pool has more n-grams than ngram_indexes");
            tc_digest key = {0};
            for (int64_t i = 0; i < length; i++) tc_key_add(&key, pool, at + i);
            tc_lookup_set(&ngrams->positions, key, (int64_t)indexed++);
        }
    }
    return TERCEL_OK;
}

static tc_status parse_ngrams(tc_parse *p, void *params) {
    ngram_params *ngrams = params;
    const tc_tensor pool = TC_VECTOR(p, "pool_strings", "pool_int64s");
    const tc_ints starts = tc_attribute_ints(p, "ngram_counts");
    const tc_ints columns = tc_attribute_ints(p, "ngram_indexes");
    *ngrams = (ngram_params){
        .mode = (weighting)tc_attribute_choice(p, "mode", TC_CHOICES("TF", "IDF", "TFIDF")),
        .textual = pool.type == TERCEL_STRING,
        .shortest = tc_attribute_int(p, "min_gram_length", 0),
        .longest = tc_attribute_int(p, "max_gram_length", 0),
        .most_skips = tc_attribute_int(p, "max_skip_count", 0),
        .columns = columns,
        .weights = tc_attribute_floats(p, "weights")};
    TC_REQUIRE(ngrams->shortest >= 1 && ngrams->shortest <= ngrams->longest,
               "min_gram_length must be from 1 to max_gram_length");
    TC_REQUIRE(ngrams->most_skips >= 0, "max_skip_count must not be negative");
    ngrams->longest = TC_MIN(ngrams->longest, (int64_t)starts.count);
    for (size_t i = 0; i < columns.count; i++) {
        TC_REQUIRE(columns.items[i] >= 0 && columns.items[i] < INT64_MAX,
                   "ngram_indexes holds %" PRId64 ", which is no column", columns.items[i]);
        ngrams->width = TC_MAX(ngrams->width, columns.items[i] + 1);
    }
    TC_REQUIRE(!ngrams->weights.count || ngrams->weights.count == columns.count,
               "weights has %zu entries for %zu n-grams", ngrams->weights.count, columns.count);
    TC_TRY(tc_lookup_create(p->graph->pool, columns.count, &ngrams->positions));
    return index_pool(ngrams, &pool, starts);
}

static tc_status infer_ngrams(const tc_call *call) {
    const ngram_params *ngrams = call->params;
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "like the pool, X", ngrams->textual ? TC_STRINGS : TC_INTEGERS));
    TC_TRY(tc_expect_rank(x, "X", 0, 2));
    tc_set_output(call, 0, TERCEL_FLOAT32,
                  x->shape.rank == 2 ? TC_SHAPE(x->shape.dims[0], ngrams->width)
                                     : TC_SHAPE(ngrams->width));
    return TERCEL_OK;
}

/* Counts the n-grams of x[begin, end) whose items lie `step` apart. */
static void count_ngrams(const ngram_params *ngrams, const tc_tensor *x, int64_t begin, int64_t end,
                         int64_t step, int64_t *counts) {
    /* A single item is the same at every step, so it counts only once. */
    const int64_t shortest = step == 1 ? ngrams->shortest : TC_MAX(ngrams->shortest, 2);
    for (int64_t first = begin; first < end; first++) {
        tc_digest key = {0};
        for (int64_t n = 1, at = first; n <= ngrams->longest && at < end; n++, at += step) {
            tc_key_add(&key, x, at);
            const int64_t found = n >= shortest ? tc_lookup_find(&ngrams->positions, key) : -1;
            if (found >= 0) counts[found]++;
        }
    }
}

static tc_status run_ngrams(const tc_call *call) {
    const ngram_params *ngrams = call->params;
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t length = tc_shape_last(&x->shape);
    int64_t *counts;
    TC_NEW(counts, call->scratch, ngrams->columns.count);
    float *scores = memset(y->data, 0, tc_bytes(y));
    for (int64_t row = 0; row < tc_count(y) / ngrams->width; row++, scores += ngrams->width) {
        for (int64_t skips = 0; skips <= ngrams->most_skips && skips < length; skips++)
            count_ngrams(ngrams, x, row * length, (row + 1) * length, skips + 1, counts);
        for (size_t i = 0; i < ngrams->columns.count; counts[i++] = 0) {
            const float count = (float)(ngrams->mode == IDF ? counts[i] > 0 : counts[i]);
            const bool weighted = ngrams->mode != TF && ngrams->weights.count;
            scores[ngrams->columns.items[i]] += weighted ? count * ngrams->weights.items[i] : count;
        }
    }
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(ONNX, TfIdfVectorizer, .since = 9, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(ngram_params), .parse = parse_ngrams, .infer = infer_ngrams, .run = run_ngrams);
/* clang-format on */
