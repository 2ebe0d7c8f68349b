/* Draws from POSIX's 48-bit generator, whose sequence the standard fixes. */
#include "cli/suite/generator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

tc_exit tc_parse_distribution(const char *text, void *field) {
    static const char *const names[] = {[TC_UNIFORM] = "uniform",
                                        [TC_NORMAL] = "normal",
                                        [TC_RAMP] = "ramp",
                                        [TC_ZEROS] = "zeros",
                                        [TC_ONES] = "ones"};
    for (size_t i = TC_UNIFORM; i < TC_LENGTH(names); i++) {
        if (strcmp(text, names[i]) != 0) continue;
        *(tc_distribution *)field = (tc_distribution)i;
        return TC_EXIT_OK;
    }
    return TC_REFUSE("expected uniform, normal, ramp, zeros or ones, got '%s'", text);
}

bool tc_generator_is_set(const tc_generator *g) {
    return g->kind || g->seed || g->low.given || g->high.given || g->mean.given || g->std.given;
}

tc_exit tc_check_generator(const tc_generator *g) {
    if ((g->low.given || g->high.given) && g->kind > TC_UNIFORM && g->kind != TC_RAMP)
        return TC_REFUSE("low and high go with 'generate: uniform' or ramp");
    if ((g->mean.given || g->std.given) && g->kind != TC_NORMAL)
        return TC_REFUSE("mean and std go with 'generate: normal'; pictures take them under "
                         "'pictures'");
    if (g->low.given && !g->high.given) return TC_REFUSE("low needs a high");
    if (g->high.given && g->low.value >= g->high.value) return TC_REFUSE("low must be below high");
    return TC_EXIT_OK;
}

typedef struct source {
    const tc_generator *generator;
    unsigned short state[3];
    double low, high;
    size_t count;
} source;

static source open_source(const tc_generator *generator, size_t stream, const tercel_tensor *like) {
    /* Without mixing, neighbouring seeds would give related sequences. */
    uint64_t mixed = (uint64_t)generator->seed + UINT64_C(0x9e3779b97f4a7c15) * (stream + 1);
    for (int round = 0; round < 3; round++)
        mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    source s = {
        .generator = generator,
        .state = {(uint16_t)(mixed >> 16), (uint16_t)(mixed >> 32), (uint16_t)(mixed >> 48)},
        .low = generator->low.value,
        .high = generator->high.value,
        .count = tercel_tensor_count(like)};
    if (generator->high.given) return s;
    /* Bytes take any value. Wider integers are 0 or 1, as they may be indices. */
    const bool bytes = like->type == TERCEL_UINT8 || like->type == TERCEL_INT8;
    s.low = like->type == TERCEL_INT8 ? INT8_MIN : 0;
    s.high = s.low + (tc_holds_floats(like->type) ? 1 : bytes ? 256 : 2);
    return s;
}

static double draw(source *s, size_t index) {
    switch (s->generator->kind) {
    case TC_ZEROS: return 0;
    case TC_ONES: return 1;
    case TC_RAMP: return s->low + (s->high - s->low) * (double)index / (double)s->count;
    case TC_NORMAL: {
        const double radius = sqrt(-2 * log(1 - erand48(s->state)));
        const double unit = radius * cos(2 * M_PI * erand48(s->state));
        return s->generator->mean.value + tc_amount_or(s->generator->std, 1) * unit;
    }
    default: return s->low + (s->high - s->low) * erand48(s->state);
    }
}

tc_exit tc_generate(const tc_generator *generator, size_t stream, const tercel_tensor *outline,
                    tc_array **array) {
    enum { PIECE = 1024 };
    const tercel_type type = outline->type;
    TC_NEED(tc_array_new(type, outline->rank, outline->shape, 0, array));
    source s = open_source(generator, stream, outline);
    for (size_t done = 0; done < s.count; done += PIECE) {
        double values[PIECE];
        const int64_t size = (int64_t)(s.count - done < PIECE ? s.count - done : PIECE);
        for (int64_t i = 0; i < size; i++) {
            values[i] = draw(&s, done + (size_t)i);
            if (!tc_holds_floats(type)) values[i] = floor(values[i]);
        }
        const tercel_tensor piece = {TERCEL_INIT(tercel_tensor), .type = TERCEL_FLOAT64, .rank = 1,
                                     .shape = &size, .data = values};
        TC_NEED(tc_from_library(tercel_tensor_convert(
            &piece, type, (char *)(*array)->data + done * tercel_type_size(type))));
    }
    return TC_EXIT_OK;
}
