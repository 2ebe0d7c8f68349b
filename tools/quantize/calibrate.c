/* What a run adds to the notes on a tensor. */
#include "engine/api/handles.h"
#include "tools/quantize/quantize.h"

#include <math.h>

/* False if a number is not finite. */
static bool find_extremes(const float *x, int64_t count, float *least, float *most) {
    enum { CHAINS = 8 }; /* which the compiler makes one vector of */
    float lows[CHAINS], highs[CHAINS], poison[CHAINS] = {0};
    for (int c = 0; c < CHAINS; c++) lows[c] = highs[c] = *x;
    for (int64_t first = 0; first < count; first += CHAINS) {
        float tail[CHAINS];
        const float *some = x + first;
        for (int c = 0; count - first < CHAINS && c < CHAINS; c++)
            tail[c] = x[TC_MIN(first + c, count - 1)];
        if (count - first < CHAINS) some = tail;
        for (int c = 0; c < CHAINS; c++) {
            lows[c] = TC_MIN(lows[c], some[c]);
            highs[c] = TC_MAX(highs[c], some[c]);
            poison[c] += some[c] * 0;
        }
    }
    *least = *most = *x;
    for (int c = 0; c < CHAINS; c++) {
        if (isnan(poison[c])) return false;
        *least = fminf(*least, lows[c]);
        *most = fmaxf(*most, highs[c]);
    }
    return true;
}

static void note_run(tc_channel *channel, const float *x, int64_t count) {
    tc_channel c = *channel;
    for (int64_t i = 0; i < count; i++) {
        c.least = TC_MIN(c.least, x[i]);
        c.most = TC_MAX(c.most, x[i]);
        c.sum += x[i];
        c.squares += (double)x[i] * x[i];
    }
    *channel = c;
}

static void note_channels(tc_quantized_tensor *notes, const tc_tensor *tensor) {
    const int64_t count = tc_count(tensor), channels = notes->channel_count;
    const bool is_image = tensor->shape.rank > 2; /* or else a transposed matrix */
    const int64_t run =
        notes->channels_last ? 1 : tc_shape_span(&tensor->shape, 1 + is_image, tensor->shape.rank);
    for (int64_t first = 0, c = 0; first < count; first += run, c = c + 1 < channels ? c + 1 : 0)
        note_run(&notes->channels[c], (const float *)tensor->data + first, run);
    notes->positions += (double)count / (double)channels;
}

tc_status tc_note_tensor(const tc_quantization *q, tc_pool *scratch, tc_quantized_tensor *notes,
                         const tc_tensor *tensor, bool counts) {
    const char *name = notes->value->name;
    float least, most;
    TC_REQUIRE(tensor->type == TERCEL_FLOAT32,
               "tensor '%s' is %s, but its layer has float32 weights", name,
               tc_type_name(tensor->type));
    if (tc_count(tensor) == 0) return TERCEL_OK;
    if (!find_extremes(tensor->data, tc_count(tensor), &least, &most)) {
        TC_REQUIRE(!notes->channels, "tensor '%s' holds a NaN or an infinity, so it has no range",
                   name);
        notes->has_no_range = true;
        return TERCEL_OK;
    }
    if (!counts) return TERCEL_OK;
    tc_histogram_add(&notes->histogram, tensor->data, (size_t)tc_count(tensor), least, most);
    if (!notes->channels) return TERCEL_OK;
    TC_REQUIRE(tc_count(tensor) % notes->channel_count == 0,
               "tensor '%s' does not fit its layer's weights", name);
    note_channels(notes, tensor);
    TC_FOR_LAYERS (layer, q)
        if (layer->node->inputs[0] == notes->value)
            TC_TRY(tc_add_moments(&layer->moments, scratch, tensor));
    return TERCEL_OK;
}

tc_status tc_require_calibrated(const tc_quantization *q) {
    TC_FOR_LAYERS (layer, q)
        TC_REQUIRE_ARGUMENT(
            tc_tensor_of(q, layer->node->inputs[0])->histogram.has_values,
            "no run has given tensor '%s' a value: calibrate on inputs that reach it",
            layer->report.input);
    return TERCEL_OK;
}
