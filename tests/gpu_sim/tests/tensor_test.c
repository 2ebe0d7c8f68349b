/* A pipelined product on the tensor cores is right, and each mistake planted in it is caught. */
#include "tests/gpu_sim/tests/support.h"
#include "tests/gpu_sim/tests/tensor_kernels.h"

TestSuite(tensor, .init = cr_redirect_stderr);

enum { T4 = 75, H100 = 90 };

static uint16_t *upload_halves(float (*values)[TILE_DEPTH], int lines) {
    uint16_t halves[TILE_ROWS][TILE_DEPTH];
    for (int line = 0; line < lines; line++) {
        fill_with_eighths(values[line], TILE_DEPTH, 100 * lines + line);
        for (int k = 0; k < TILE_DEPTH; k++) halves[line][k] = to_half(values[line][k]);
    }
    return upload(halves, lines * sizeof *halves);
}

static int wrong_sums(tile_mistake mistake) {
    float a[TILE_ROWS][TILE_DEPTH], b[TILE_COLUMNS][TILE_DEPTH], sums[TILE_ROWS][TILE_COLUMNS];
    float *device = upload(NULL, sizeof sums);
    OK(launch_tile_product(device, upload_halves(a, TILE_ROWS), upload_halves(b, TILE_COLUMNS),
                           mistake));
    download(sums, device, sizeof sums);
    int wrong = 0;
    for (int row = 0; row < TILE_ROWS; row++)
        for (int column = 0; column < TILE_COLUMNS; column++) {
            float sum = 0;
            for (int k = 0; k < TILE_DEPTH; k++) sum += a[row][k] * b[column][k];
            wrong += sums[row][column] != sum;
        }
    return wrong;
}

Test(tensor, only_the_kernel_without_a_mistake_is_right_in_any_order) {
    const int cards[] = {T4, H100};
    for (int i = 0; i < 2; i++)
        for (sim_order order = SIM_FORWARD; order <= SIM_SHUFFLED; order++) {
            sim_set_architecture(cards[i]);
            sim_set_order(order);
            cr_expect_eq(wrong_sums(NO_MISTAKE), 0);
            cr_expect_gt(wrong_sums(SWAPPED_FRAGMENT), 0);
            cr_expect_gt(wrong_sums(NO_BARRIER), 0, "sm_%d, order %d", cards[i], order);
            /* Turing's copies have nothing to wait for. */
            cr_expect_eq(wrong_sums(SHORT_WAIT) > 0, cards[i] != T4);
        }
}

Test(tensor, bank_conflicts_are_counted) {
    enum { MATRICES = 2 * 2 * 4 * TILE_DEPTH / 16 }; /* two warps load four of A and of B a step */
    cr_expect_eq(wrong_sums(NO_MISTAKE), 0);
    cr_expect_eq(counters().matrix_loads, MATRICES);
    cr_expect_eq(counters().bank_conflicts, 0);
    cr_expect_eq(wrong_sums(ROWS_IN_ONE_BANK), 0);
    cr_expect_eq(counters().bank_conflicts, MATRICES);
}

static tile_mistake planted_mistake;
static sim_mma_shape planted_shape;

static void make_mistake(void) {
    wrong_sums(planted_mistake);
}

static void expect_report(tile_mistake mistake, const char *text) {
    planted_mistake = mistake;
    expect_fault(make_mistake, text);
}

Test(tensor, what_is_undefined_is_reported) {
    sim_set_architecture(H100);
    expect_report(COPY_LEFT_UNDER_WAY, "without waiting for its copies");
    expect_report(MISALIGNED_ROW, "not aligned to 16 bytes");
    expect_report(ABSENT_LANE_IN_MMA, "deadlock");
}

static void use_shape(void) {
    launch_mma(planted_shape, upload(NULL, LANES * sizeof(lane_registers)));
    cudaDeviceSynchronize();
}

Test(tensor, turing_lacks_the_instructions_of_ampere) {
    sim_set_architecture(T4);
    expect_report(COPY_OF_AMPERE, "Turing has no cp.async");
    planted_shape = SIM_HALF_16X8X16;
    expect_fault(use_shape, "Turing has no mma");
    planted_shape = SIM_INT8_16X8X32;
    expect_fault(use_shape, "Turing has no mma");
}
