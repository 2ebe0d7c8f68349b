/* Kernels compute what the CUDA programming guide says, and their planted faults are caught. */
#include "cuda/kernels/graph_builder.h"
#include <string.h>

#include "tests/gpu_sim/tests/kernels.h"
#include "tests/gpu_sim/tests/support.h"

TestSuite(kernel, .init = cr_redirect_stderr);

enum { POISON = 0x7fff7fff, SUM_COUNT = 1000, SUM = SUM_COUNT * (SUM_COUNT - 1) / 2 };

static int *upload_count_up(int count) {
    int values[1024];
    for (int i = 0; i < count; i++) values[i] = i;
    return upload(values, count * sizeof *values);
}

static int sum_in_order(sim_order order, bool with_barrier) {
    int *total = upload(&(int){0}, sizeof *total);
    sim_set_order(order);
    OK(launch_sum(total, upload_count_up(SUM_COUNT), SUM_COUNT, with_barrier));
    return download_int(total);
}

Test(kernel, a_reduction_is_right_in_every_order) {
    for (sim_order order = SIM_FORWARD; order <= SIM_SHUFFLED; order++)
        cr_expect_eq(sum_in_order(order, true), SUM);
}

Test(kernel, a_missing_barrier_shows_in_all_but_the_lucky_order) {
    cr_expect_neq(sum_in_order(SIM_FORWARD, false), SUM);
    cr_expect_neq(sum_in_order(SIM_SHUFFLED, false), SUM);
    cr_expect_eq(sum_in_order(SIM_REVERSE, false), SUM);
}

Test(kernel, every_thread_runs_once_in_the_order_asked_for) {
    enum { COUNT = 2 * 3 * 2 * 5 * 3 * 3 };
    for (sim_order order = SIM_FORWARD; order <= SIM_SHUFFLED; order++) {
        int list[1 + COUNT] = {0}, seen[COUNT] = {0}, forward = 0, backward = 0;
        int *device = upload(list, sizeof list);
        sim_set_order(order);
        OK(launch_roll_call(device, (dim3){2, 3, 2}, (dim3){5, 3, 3}, 0));
        download(list, device, sizeof list);
        cr_assert_eq(list[0], COUNT);
        for (int i = 0; i < COUNT; i++) {
            cr_assert_eq(seen[list[1 + i]]++, 0);
            forward += list[1 + i] == i;
            backward += list[1 + i] == COUNT - 1 - i;
        }
        cr_expect_eq(forward == COUNT, order == SIM_FORWARD);
        cr_expect_eq(backward == COUNT, order == SIM_REVERSE);
    }
}

Test(kernel, collectives_handle_widths_masks_partial_warps_and_exited_lanes) {
    for (sim_order order = SIM_FORWARD; order <= SIM_SHUFFLED; order++) {
        unsigned results[40][WARP_RESULTS], *device = upload(NULL, sizeof results);
        sim_set_order(order);
        OK(launch_collectives(device));
        download(results, device, sizeof results);
        for (unsigned t = 0; t < 40; t++) {
            const unsigned lanes = t < 32 ? ~0u : 0xffu, half = t % 32 < 16 ? 0xffffu : 0xffff0000u;
            const unsigned expected[WARP_RESULTS] = {t / 8 * 8 + 3,
                                                     t % 8 < 2 ? t : t - 2,
                                                     t % 8 > 5 ? t : t + 2,
                                                     t ^ 5,
                                                     0xaaaaaaaau & half & lanes,
                                                     0xfu << (t % 32 / 4 * 4),
                                                     t < 32 ? 2 : 1,
                                                     10,
                                                     t % 2 ? POISON : 0x55555555u & lanes,
                                                     t % 2 ? POISON : 3};
            cr_assert_arr_eq(results[t], expected, sizeof expected, "thread %u", t);
        }
    }
}

Test(kernel, dynamic_shared_memory_goes_up_to_the_cards_limit) {
    int values[1024], *device = upload_count_up(1024);
    OK(launch_reverse(device, 1024, 160 << 10));
    download(values, device, sizeof values);
    for (int i = 0; i < 1024; i++) cr_assert_eq(values[i], 1023 - i);
    GIVES(launch_reverse(device, 1024, (227 << 10) + 1), cudaErrorInvalidValue);
}

Test(kernel, shared_memory_is_poisoned_for_each_launch) {
    int *out = upload(&(int){0}, sizeof *out);
    for (int launch = 0; launch < 2; launch++) {
        OK(launch_peek_shared(out, 31));
        cr_expect_eq(download_int(out), POISON);
    }
}

Test(kernel, float16_rounds_and_overflows) {
    const float in[] = {1.5f, 300, 1 + 0x1p-10f, 0x1p-12f};
    uint16_t out[4], *device = upload(NULL, sizeof out);
    OK(launch_square(device, upload(in, sizeof in)));
    download(out, device, sizeof out);
    const uint16_t expected[] = {0x4080, 0x7c00, 0x3c02, 0x0001};
    cr_expect_arr_eq(out, expected, sizeof out);
}

Test(kernel, launch_limits_hold_and_empty_grids_are_skipped) {
    const dim3 one = {1, 1, 1};
    GIVES(launch_roll_call(NULL, (dim3){1, 65536, 1}, one, 0), cudaErrorInvalidConfiguration);
    GIVES(launch_roll_call(NULL, one, (dim3){33, 32, 1}, 0), cudaErrorInvalidConfiguration);
    GIVES(launch_roll_call(NULL, one, (dim3){1, 1, 65}, 0), cudaErrorInvalidConfiguration);
    GIVES(launch_add(NULL, NULL, 0, (INT64_C(1) << 40) + 1, NULL), cudaErrorInvalidConfiguration);
    OK(launch_add(NULL, NULL, 0, 0, NULL));
    cr_expect_eq(counters().kernel_launches, 0);
}

static void add_to(int *out, const int *in, int count) {
    launch_add(out, in, 1, count, NULL);
    cudaDeviceSynchronize();
}

static void write_one_too_many(void) {
    add_to(upload_count_up(10), upload_count_up(11), 11);
}

static void read_past_the_alignment(void) {
    add_to(upload_count_up(65), upload_count_up(64), 65);
}

static void index_past_shared_array(void) {
    launch_peek_shared(upload_count_up(1), 33);
    cudaDeviceSynchronize();
}

static void ask_for_too_little_shared_memory(void) {
    launch_reverse(upload_count_up(33), 33, 32 * sizeof(int));
    cudaDeviceSynchronize();
}

Test(kernel, overruns_are_caught) {
#ifdef __SANITIZE_ADDRESS__
    expect_fault(write_one_too_many, "kernels.cu");
#else
    expect_fault(write_one_too_many, "overrun");
#endif
    expect_fault(read_past_the_alignment, "overrun: offset 256 of an allocation of 256");
    expect_fault(index_past_shared_array, "out of bounds");
    expect_fault(ask_for_too_little_shared_memory, "illegal address");
}

static void load_misaligned(void) {
    launch_square(upload(NULL, 8), (float *)upload(NULL, 32) + 1);
    cudaDeviceSynchronize();
}

static void pass_host_memory(void) {
    add_to(upload_count_up(1), &(int){0}, 1);
}

static void pass_freed_memory(void) {
    int *freed = upload_count_up(1);
    cudaFree(freed);
    add_to(upload_count_up(1), freed, 1);
}

static void pass_memory_of_another_device(void) {
    int *other = upload_count_up(1);
    cudaSetDevice(1);
    add_to(upload_count_up(1), other, 1);
}

Test(kernel, bad_pointers_are_caught) {
    expect_fault(load_misaligned, "misaligned address");
    expect_fault(pass_host_memory, "host address");
    expect_fault(pass_freed_memory, "use of freed memory");
    expect_fault(pass_memory_of_another_device, "another device's memory");
}

static sync_mistake mistake;

static void make_mistake(void) {
    launch_mistake(mistake);
    cudaDeviceSynchronize();
}

Test(kernel, mistaken_barriers_and_masks_are_caught) {
    const char *const reports[] = {"different barriers", "deadlock", "not in its own mask"};
    for (mistake = DIVERGENT_BARRIER; mistake <= WRONG_MASK; mistake++)
        expect_fault(make_mistake, reports[mistake]);
}

#if CUDART_VERSION >= 13000

static cudaError_t run_twice_and_early(tc_graph_builder *builder,
                                       const struct cudaKernelNodeParams *p) {
    (void)builder;
    const cudaGraphEdgeData edge = {.from_port = cudaGraphKernelNodePortProgrammatic,
                                    .type = cudaGraphDependencyTypeProgrammatic};
    struct cudaGraphNodeParams early = {
        .type = cudaGraphNodeTypeKernel,
        .kernel = {p->func, p->gridDim, p->blockDim, .kernelParams = p->kernelParams}};
    cudaGraph_t graph;
    cudaGraphNode_t first, second;
    cudaGraphExec_t ready;
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&first, graph, NULL, 0, p);
    cudaGraphAddNode(&second, graph, &first, &edge, 1, &early);
    cudaGraphInstantiate(&ready, graph, 0);
    return cudaGraphLaunch(ready, NULL);
}

static void start_early_without_waiting(void) {
    tc_graph_builder builder = {.add_kernel = run_twice_and_early};
    int *values;
    cudaMalloc((void **)&values, sizeof *values);
    launch_add(values, values, 1, 1, NULL);
    launch_add(values, values, 1, 1, tc_builder_as_stream(&builder));
    cudaDeviceSynchronize();
}

Test(kernel, a_kernel_that_starts_early_must_wait) {
    expect_fault(start_early_without_waiting, "has not waited");
}

#endif
