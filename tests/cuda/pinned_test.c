/* Copies straight from and to the caller's pinned memory. The simulated GPU reads and writes that
 * as late as it may, so a missing wait shows as wrong numbers. */
#include "tests/cuda/gpu.h"

#include <string.h>

#define OK(call) cr_assert_eq((call), TERCEL_OK, "%s", tercel_last_error())

TestSuite(pinned, .init = gpu_require_simulated);

/* The ring takes two copies for so much. */
enum { COUNT = 132 << 10, BYTES = COUNT * sizeof(float), ANY_DIRECTION = 4 };

static tercel_buffer *pinned_copy(const gpu_session *s, const test_value *input) {
    tercel_buffer *buffer;
    OK(tercel_buffer_create_pinned(s->model, BYTES, &buffer));
    const tercel_tensor tensor = {
        TERCEL_INIT(tercel_tensor), .type = TERCEL_FLOAT32, .rank = 1,
        .shape = input->tensor.shape.dims,
        .data = memcpy(tercel_buffer_data(buffer), input->tensor.data, BYTES)};
    OK(tercel_context_set_input(s->context, input->name, &tensor));
    return buffer;
}

static void bind_output(const gpu_session *s, size_t index, tercel_memory memory, void *data) {
    OK(tercel_context_bind_output(s->context, tercel_model_output(s->model, index)->name, memory,
                                  data, BYTES));
}

static void expect_negated(const float *result, const test_value *input) {
    const float *numbers = input->tensor.data;
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) wrong += result[i] != -numbers[i];
    cr_assert_eq(wrong, 0);
}

static int64_t copies_of_a_run(const gpu_session *s) {
    const int64_t before = gpu_counters().copies;
    OK(tercel_context_run(s->context));
    return gpu_counters().copies - before;
}

Test(pinned, an_input_and_an_output_take_one_copy_each) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, COUNT);
        TEST_OP(g, "Neg", x);
        gpu_session s = gpu_open(g, "cuda", NULL);
        OK(gpu_run(&s));
        cr_assert_eq(copies_of_a_run(&s), 4);
        const size_t held = tercel_model_memory(s.model, TERCEL_HOST);
        tercel_buffer *state = pinned_copy(&s, x);
        cr_assert_geq(tercel_model_memory(s.model, TERCEL_HOST), held + BYTES);
        bind_output(&s, 0, TERCEL_HOST, tercel_buffer_data(state));
        cr_assert_eq(copies_of_a_run(&s), 2);
        expect_negated(tercel_buffer_data(state), x);
        cr_assert_eq(tercel_context_copy_output(s.context, 0, state), TERCEL_ERROR_ARGUMENT);
        gpu_close(&s);
        tercel_buffer_free(state);
        cr_assert_eq(gpu_counters().pinned_bytes, 0);
    }
}

Test(pinned, an_input_may_be_reused_once_a_run_is_queued) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, COUNT);
        TEST_OP(g, "Neg", x);
        void *stream;
        cr_assert(!rig.create_stream(&stream));
        gpu_session s = gpu_open(g, "cuda", stream);
        tercel_buffer *input = pinned_copy(&s, x);
        bind_output(&s, 0, TERCEL_DEVICE, NULL);
        OK(tercel_context_run(s.context));
        memset(tercel_buffer_data(input), 0, BYTES);
        float *result = test_allocate(g, COUNT, sizeof *result);
        cr_assert(!rig.copy(result, tercel_context_output(s.context, 0)->data, BYTES, ANY_DIRECTION,
                            stream));
        expect_negated(result, x);
        tercel_buffer_free(input);
        gpu_close(&s);
        cr_assert(!rig.destroy_stream(stream));
    }
}

Test(pinned, the_host_replaces_an_input_only_once_it_is_uploaded) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, COUNT);
        test_output(g, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(COUNT), 5, 6));
        test_output(g, TEST_OP(g, "Neg", x));
        gpu_session s = gpu_open(g, "cuda", NULL);
        tercel_buffer *input = pinned_copy(&s, x);
        bind_output(&s, 0, TERCEL_HOST, tercel_buffer_data(input));
        bind_output(&s, 1, TERCEL_HOST, test_allocate(g, COUNT, sizeof(float)));
        OK(tercel_context_run(s.context));
        expect_negated(tercel_context_output(s.context, 1)->data, x);
        cr_assert_geq(*(const float *)tercel_buffer_data(input), 5);
        tercel_buffer_free(input);
        gpu_close(&s);
    }
}

Test(pinned, memory_that_cuda_refuses_to_copy_whole_is_staged) {
    enum { INVALID_VALUE = 1 };
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, COUNT);
        TEST_OP(g, "Neg", x);
        gpu_session s = gpu_open(g, "cuda", NULL);
        tercel_buffer *input = pinned_copy(&s, x);
        rig.fail_call("cudaMemcpyAsync", 1, INVALID_VALUE);
        cr_assert_eq(copies_of_a_run(&s), 4);
        expect_negated(tercel_context_output(s.context, 0)->data, x);
        tercel_buffer_free(input);
        gpu_close(&s);
    }
}

Test(pinned, a_model_on_the_cpu_gets_ordinary_memory) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, COUNT);
        TEST_OP(g, "Neg", x);
        gpu_session s = gpu_open(g, "cpu", NULL);
        tercel_buffer *input = pinned_copy(&s, x);
        OK(tercel_context_run(s.context));
        expect_negated(tercel_context_output(s.context, 0)->data, x);
        cr_assert_eq(gpu_counters().pinned_bytes, 0);
        tercel_buffer_free(input);
        gpu_close(&s);
    }
}
