#include "tests/fuzz/model/agreement.h"

#include <math.h>
#include <string.h>

/* Beyond this, a product of two numbers overflows in one order of operations and not in another. */
static const double LARGEST_JUDGED = 1e15;

/* Infinite if an element is NaN. */
static double largest_magnitude(const tercel_tensor *tensor) {
    const int64_t count = (int64_t)tercel_tensor_count(tensor);
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        const double number = tc_load_real(tensor->type, tensor->data, i);
        largest = fmax(largest, isnan(number) ? INFINITY : fabs(number));
    }
    return largest;
}

bool fuzz_has_huge_number(const tercel_tensor *tensor) {
    return tc_type_is(tensor->type, TC_REALS) && largest_magnitude(tensor) > LARGEST_JUDGED;
}

bool fuzz_has_extreme_attribute(wire_bytes file) {
    enum { LARGEST_POWER = 30 };
    const Onnx__Model *model = WIRE_UNPACK(model, file);
    const Onnx__Graph *graph = model ? WIRE_UNPACK(graph, model->graph) : NULL;
    for (size_t n = 0; graph && n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_attribute; i++) {
            const Onnx__Attribute *attribute = graph->node[n]->attribute[i];
            const double size = fabsf(attribute->f);
            if (size != 0 && !(fmax(size, 1 / size) <= LARGEST_JUDGED)) return true;
            if (attribute->name && strcmp(attribute->name, "p") == 0 &&
                attribute->i > LARGEST_POWER)
                return true;
        }
    return false;
}

static const char *numbers_difference(const tercel_tensor *actual, const tercel_tensor *reference,
                                      double tolerance) {
    static char text[128];
    const int64_t count = (int64_t)tercel_tensor_count(reference);
    const double largest = fmax(1, largest_magnitude(reference));
    if (largest > LARGEST_JUDGED) return NULL;
    for (int64_t i = 0; i < count; i++) {
        const double got = tc_load_real(actual->type, actual->data, i);
        const double wanted = tc_load_real(reference->type, reference->data, i);
        if (fabs(got - wanted) <= tolerance * largest) continue;
        snprintf(text, sizeof text, "element %lld is %g, and %g on ref", (long long)i, got, wanted);
        return text;
    }
    return NULL;
}

static const char *strings_difference(const tercel_string *a, const tercel_string *b,
                                      size_t count) {
    for (size_t i = 0; i < count; i++)
        if (a[i].size != b[i].size || (a[i].size && memcmp(a[i].data, b[i].data, a[i].size) != 0))
            return "a string differs";
    return NULL;
}

const char *fuzz_difference(const tercel_tensor *actual, const tercel_tensor *reference,
                            double tolerance) {
    if (actual->type != reference->type) return "the types differ";
    if (actual->rank != reference->rank) return "the ranks differ";
    for (size_t axis = 0; axis < actual->rank; axis++)
        if (actual->shape[axis] != reference->shape[axis]) return "the shapes differ";
    const size_t count = tercel_tensor_count(reference);
    if (reference->type == TERCEL_UNDEFINED) return NULL;
    if (reference->type == TERCEL_STRING)
        return strings_difference(actual->data, reference->data, count);
    if (!tc_type_is(reference->type, TC_CONTAINERS))
        return numbers_difference(actual, reference, tolerance);
    const tercel_tensor *const *items = actual->data, *const *expected = reference->data;
    const char *difference = NULL;
    for (size_t i = 0; i < count && !difference; i++)
        difference = fuzz_difference(items[i], expected[i], tolerance);
    return difference;
}

const tercel_tensor *fuzz_nudged(const tercel_tensor *tensor) {
    if (!tc_type_is(tensor->type, TC_FLOATS)) return tensor;
    const size_t count = tercel_tensor_count(tensor);
    tercel_tensor *nudged = wire_zeroed(1, sizeof *nudged);
    void *data = wire_zeroed(count + 1, tercel_type_size(tensor->type));
    for (int64_t i = 0; i < (int64_t)count; i++) {
        const double number = tc_load_real(tensor->type, tensor->data, i);
        const double step = (fabs(number) + 0x1p-10) * 0x1p-10;
        tc_store_real(tensor->type, data, i, fuzz_one_in(2) ? number + step : number - step);
    }
    *nudged = *tensor;
    nudged->data = data;
    return nudged;
}
