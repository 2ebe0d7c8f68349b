/* mma.sync. In every shape, lane 4 * g + t holds word t of a run of 16 bytes: in register i of A
 * that of row g + 8 * (i % 2) and run i / 2, and in register i of B that of column g and run i. */
#include <immintrin.h>
#include <string.h>

#include "tests/gpu_sim/kernel/kernel.h"
#include "tests/gpu_sim/kernel/tensor.h"
#include "tests/gpu_sim/runtime/call.h"

enum { ROWS = 16, COLUMNS = 8, WORDS = 8 };

typedef struct operands {
    uint32_t a[ROWS][WORDS];
    uint32_t b[WORDS][COLUMNS];
} operands;

bool sim_is_turing(void) {
    return sim_setting.card->major < 8;
}

/* What a smaller shape lacks stays zero, since its unused registers are. */
static void gather(void *const *lanes, operands *o) {
    for (int lane = 0; lane < 32; lane++) {
        const sim_fragments *f = lanes[lane];
        const int group = lane / 4, word = lane % 4;
        for (int i = 0; i < 4; i++) o->a[group + i % 2 * 8][word + i / 2 * 4] = f->a[i];
        for (int i = 0; i < 2; i++) o->b[word + i * 4][group] = f->b[i];
    }
    if (sim_setting.has_wrong_tensor_cores) memset(o->b[0], 0, sizeof o->b[0]);
    sim_note_tensor_cores();
}

static __m256 halves_of(__m256i words, int which) {
    const __m256i low =
        which ? _mm256_srli_epi32(words, 16) : _mm256_and_si256(words, _mm256_set1_epi32(0xFFFF));
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

static void multiply_halves(void *const *lanes) {
    operands o;
    gather(lanes, &o);
    __m256 b[2 * WORDS];
    for (int k = 0; k < 2 * WORDS; k++)
        b[k] = halves_of(_mm256_loadu_si256((const __m256i *)o.b[k / 2]), k % 2);
    for (int row = 0; row < ROWS; row++) {
        float a[2 * WORDS], sums[COLUMNS];
        for (int k = 0; k < WORDS; k += 4)
            _mm256_storeu_ps(a + 2 * k, _mm256_cvtph_ps(_mm_loadu_si128((__m128i *)&o.a[row][k])));
        __m256 sum = _mm256_setzero_ps();
#pragma GCC unroll 16
        for (int k = 0; k < 2 * WORDS; k++) sum = _mm256_fmadd_ps(_mm256_set1_ps(a[k]), b[k], sum);
        _mm256_storeu_ps(sums, sum);
        for (int column = 0; column < COLUMNS; column++) {
            const sim_fragments *f = lanes[row % 8 * 4 + column / 2];
            ((float *)f->sums)[row / 8 * 2 + column % 2] += sums[column];
        }
    }
}

static __m256i widened(const void *bytes) {
    return _mm256_cvtepi8_epi16(_mm_loadu_si128(bytes));
}

/* Sums wrap around, as they do without `.satfinite`. */
static void multiply_bytes(void *const *lanes, int rows) {
    operands o;
    gather(lanes, &o);
    for (int column = 0; column < COLUMNS; column++) {
        uint32_t b[WORDS], terms[8];
        for (int k = 0; k < WORDS; k++) b[k] = o.b[k][column];
        for (int row = 0; row < rows; row++) {
            _mm256_storeu_si256(
                (__m256i *)terms,
                _mm256_add_epi32(_mm256_madd_epi16(widened(o.a[row]), widened(b)),
                                 _mm256_madd_epi16(widened(o.a[row] + 4), widened(b + 4))));
            const sim_fragments *f = lanes[row % 8 * 4 + column / 2];
            uint32_t *sum = (uint32_t *)f->sums + row / 8 * 2 + column % 2;
            for (int i = 0; i < 8; i++) *sum += terms[i];
        }
    }
}

static void multiply_8_rows(void *const *lanes) {
    multiply_bytes(lanes, 8);
}

static void multiply_16_rows(void *const *lanes) {
    multiply_bytes(lanes, 16);
}

void sim_mma(sim_mma_shape shape, sim_fragments fragments) {
    if (sim_is_turing() && (shape == SIM_HALF_16X8X16 || shape == SIM_INT8_16X8X32))
        sim_fault("Turing has no mma of this shape");
    sim_warp_instruction(shape == SIM_INT8_8X8X16    ? multiply_8_rows
                         : shape == SIM_INT8_16X8X32 ? multiply_16_rows
                                                     : multiply_halves,
                         &fragments);
}
