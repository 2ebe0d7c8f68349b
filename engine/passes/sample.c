/* Sampling constants. */
#include "engine/passes/sample.h"

#include <math.h>
#include <string.h>

#include "engine/graph/weight.h"

/* Ordinary numbers swamp subnormal ones in a sum, and no product with one brings them into view. */
static const double LEAST_ORDINARY = 0x1p-40, MOST_ORDINARY = 0x1p40;

static void add_to_sample(tc_sample *s, double x) {
    enum { SIGN_AND_EXPONENT_BITS = 12, FEW_BITS = 4 };
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    s->any_tiny |= fabs(x) < LEAST_ORDINARY;
    s->any_huge |= fabs(x) > MOST_ORDINARY;
    s->any_negative |= x < 0;
    s->any_positive |= x > 0;
    s->any_long = s->any_long || (bits << (SIGN_AND_EXPONENT_BITS + FEW_BITS) && x != rint(x));
}

tc_sample tc_sample_of(const tc_value *value) {
    enum { RUNS = 4, RUN = 16 };
    tc_sample s = {.known = value && value->constant};
    if (!s.known || !value->tensor.data || !tc_type_is(value->tensor.type, TC_SCALARS)) return s;
    const int64_t count = tc_count(&value->tensor), spacing = TC_MAX(count / RUNS, RUN);
    for (int64_t start = 0; start < count; start += spacing)
        for (int64_t i = start; i < TC_MIN(start + RUN, count); i++)
            add_to_sample(&s, tc_real_at(&value->tensor, i));
    return s;
}

/* Weights whose conversion was too large to fold at load. */
static bool comes_from_constants(const tc_value *value, int depth) {
    if (!value || value->constant) return true;
    const tc_node *node = value->producer;
    if (!node || depth == 0 || node->input_count > 3) return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (!comes_from_constants(node->inputs[i], depth - 1)) return false;
    return true;
}

tc_sample tc_sample_weights(const tc_value *value) {
    enum { MOST_CONVERSIONS = 3 };
    if (!value || value->tensor.data || !comes_from_constants(value, MOST_CONVERSIONS))
        return tc_sample_of(value);
    return (tc_sample){.any_negative = true, .any_positive = true, .any_long = true};
}

static float largest_of(const tc_tensor *tensor) {
    const float *elements = tensor->data;
    float largest = 0;
    for (int64_t i = 0, count = tc_count(tensor); i < count; i++)
        if (fabsf(elements[i]) > largest) largest = fabsf(elements[i]);
    return largest;
}

static tc_status measure_weight(void *constant, tc_cached *cached) {
    float *largest;
    TC_NEW(largest, &cached->pool, 1);
    cached->item = largest;
    tc_pool scratch = {.allocator = cached->pool.allocator};
    tc_tensor tensor;
    const tc_status status = tc_constant_read(constant, &scratch, &tensor);
    if (status == TERCEL_OK) *largest = largest_of(&tensor);
    tc_pool_free(&scratch);
    return status;
}

tc_status tc_largest_magnitude(const tc_value *constant, tc_pool *holder, float *largest) {
    const tc_weight *weight = constant->weight;
    if (!weight) {
        *largest = largest_of(&constant->tensor);
        return TERCEL_OK;
    }
    tc_derivative measure = {
        .key = weight->identity, .build = measure_weight, .argument = (void *)constant};
    tc_digest_add_text(&measure.key, "largest magnitude");
    void *item;
    TC_TRY(tc_cache_get_from_weight(weight->store->cache, holder, constant, &measure, &item));
    *largest = *(const float *)item;
    return TERCEL_OK;
}
