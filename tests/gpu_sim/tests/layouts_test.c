/* Holds mma and ldmatrix to the layouts of NVIDIA's CuTe. test_layouts.py runs this suite, with
 * TERCEL_CUTE_LAYOUTS naming a file of what cute_layouts.cc has printed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu_sim/tests/support.h"
#include "tests/gpu_sim/tests/tensor_kernels.h"

enum { MOST_VALUES = 16, MOST_ELEMENTS = LANES * MOST_VALUES };

/* Which element of a column-major matrix each value of each lane is. */
typedef struct layout {
    int values;
    int element[LANES][MOST_VALUES];
} layout;

static void require_layouts(void) {
    if (!getenv("TERCEL_CUTE_LAYOUTS")) cr_skip_test("test_layouts.py runs this");
    sim_set_architecture(90);
}

TestSuite(layouts, .init = require_layouts);

static layout read_layout(const char *instruction, const char *operand) {
    char line[4096], start[64];
    const int length = snprintf(start, sizeof start, "%s %s ", instruction, operand);
    FILE *file = fopen(getenv("TERCEL_CUTE_LAYOUTS"), "r");
    cr_assert(file);
    do cr_assert(fgets(line, sizeof line, file), "no layout for %s", start);
    while (strncmp(line, start, length) != 0);
    fclose(file);
    char *next = line + length;
    layout read = {.values = (int)strtol(next, &next, 10)};
    cr_assert(read.values > 0 && read.values <= MOST_VALUES);
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < read.values; i++) read.element[lane][i] = (int)strtol(next, &next, 10);
    return read;
}

typedef struct instruction {
    const char *name;
    sim_mma_shape shape;
    int rows, depth;
    bool is_integer;
} instruction;

enum { COLUMNS = 8 };

/* Any int8, or whole numbers whose products add up exactly in float32. */
static void fill(int matrix[MOST_ELEMENTS], unsigned seed) {
    for (int i = 0; i < MOST_ELEMENTS; i++) matrix[i] = rand_r(&seed) % 256 - 128;
}

static void pack(const instruction *mma, const layout *l, int lane, const int *matrix,
                 unsigned *registers) {
    for (int i = 0; i < l->values; i++) {
        const int value = matrix[l->element[lane][i]];
        if (mma->is_integer)
            registers[i / 4] |= (unsigned)(uint8_t)value << i % 4 * 8;
        else
            registers[i / 2] |= (unsigned)to_half((float)value) << i % 2 * 16;
    }
}

static int expected_sum(const instruction *mma, const int *a, const int *b, int element) {
    const int row = element % mma->rows, column = element / mma->rows;
    int sum = 0;
    for (int k = 0; k < mma->depth; k++) sum += a[k * mma->rows + row] * b[k * COLUMNS + column];
    return sum;
}

static void check_mma(const instruction *mma) {
    const layout of_a = read_layout(mma->name, "A"), of_b = read_layout(mma->name, "B"),
                 of_c = read_layout(mma->name, "C");
    cr_assert_eq(of_c.values * LANES, mma->rows * COLUMNS);
    int a[MOST_ELEMENTS], b[MOST_ELEMENTS], c[MOST_ELEMENTS];
    fill(a, 1), fill(b, 2), fill(c, 3);
    lane_registers lanes[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++) {
        pack(mma, &of_a, lane, a, lanes[lane].a);
        pack(mma, &of_b, lane, b, lanes[lane].b);
        for (int i = 0; i < of_c.values; i++) {
            const int start = c[of_c.element[lane][i]];
            if (mma->is_integer)
                lanes[lane].sums.integers[i] = start;
            else
                lanes[lane].sums.reals[i] = (float)start;
        }
    }
    lane_registers *device = upload(lanes, sizeof lanes);
    OK(launch_mma(mma->shape, device));
    download(lanes, device, sizeof lanes);
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < of_c.values; i++) {
            const int element = of_c.element[lane][i];
            const double sum = mma->is_integer ? (double)lanes[lane].sums.integers[i]
                                               : (double)lanes[lane].sums.reals[i];
            cr_assert_eq(sum, c[element] + expected_sum(mma, a, b, element), "%s, lane %d, sum %d",
                         mma->name, lane, i);
        }
}

Test(layouts, of_mma) {
    check_mma(&(instruction){"half_16x8x8", SIM_HALF_16X8X8, .rows = 16, .depth = 8});
    check_mma(&(instruction){"half_16x8x16", SIM_HALF_16X8X16, .rows = 16, .depth = 16});
    check_mma(
        &(instruction){"int8_8x8x16", SIM_INT8_8X8X16, .rows = 8, .depth = 16, .is_integer = true});
    check_mma(&(instruction){"int8_16x8x32", SIM_INT8_16X8X32, .rows = 16, .depth = 32,
                             .is_integer = true});
}

/* Each 16-bit element holds its own number. */
static void check_ldmatrix(const char *name, bool transposed) {
    const layout source = read_layout(name, "source"), target = read_layout(name, "target");
    cr_assert(source.values == 8 && target.values == 8);
    lane_registers lanes[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 8; i++)
            lanes[lane].a[i / 2] |= (unsigned)source.element[lane][i] << i % 2 * 16;
    lane_registers *device = upload(lanes, sizeof lanes);
    OK(launch_ldmatrix(transposed, device));
    download(lanes, device, sizeof lanes);
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 8; i++)
            cr_assert_eq((uint16_t)(lanes[lane].a[i / 2] >> i % 2 * 16), target.element[lane][i],
                         "%s, lane %d, element %d", name, lane, i);
}

Test(layouts, of_ldmatrix) {
    check_ldmatrix("ldmatrix", false);
    check_ldmatrix("ldmatrix_transposed", true);
}
