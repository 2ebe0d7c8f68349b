/* Reads the attributes of TensorRT's plugin nodes. */
#include "plugins/common/fields.h"

#include <inttypes.h>

/* The attribute's numbers, whichever way they are written; TERCEL_UNDEFINED if it has none. */
static tc_tensor numbers_of(const tc_attribute *attribute) {
    const tc_shape list = TC_SHAPE((int64_t)attribute->count);
    switch (attribute->kind) {
    case TC_ATTRIBUTE_INT:
    case TC_ATTRIBUTE_INTS: return (tc_tensor){TERCEL_INT64, list, (void *)attribute->ints};
    case TC_ATTRIBUTE_FLOAT:
    case TC_ATTRIBUTE_FLOATS: return (tc_tensor){TERCEL_FLOAT32, list, (void *)attribute->floats};
    case TC_ATTRIBUTE_TENSOR: return *attribute->tensor;
    default: return (tc_tensor){TERCEL_UNDEFINED};
    }
}

/* False if the attribute is absent or wrong, or an earlier one was. */
static bool find(tc_parse *p, const char *name, unsigned classes, size_t index,
                 tc_tensor *numbers) {
    const tc_attribute *attribute = tc_read_attribute(p, name);
    if (!attribute || p->status != TERCEL_OK) return false;
    *numbers = numbers_of(attribute);
    if (!tc_type_is(numbers->type, classes))
        p->status = TC_INVALID("the attribute '%s' must be %s", name,
                               classes == TC_FLOATS ? "a float" : "an integer");
    else if ((size_t)tc_count(numbers) <= index)
        p->status = TC_INVALID("the attribute '%s' has %" PRId64 " values, but needs %zu", name,
                               tc_count(numbers), index + 1);
    return p->status == TERCEL_OK;
}

int32_t tc_field_item(tc_parse *p, const char *name, size_t index, int32_t fallback, int32_t least,
                      int32_t most) {
    tc_tensor numbers;
    if (!find(p, name, TC_INTEGERS | TC_BOOLS, index, &numbers)) return fallback;
    const int64_t value = tc_integer_at(&numbers, (int64_t)index);
    if (value >= least && value <= most) return (int32_t)value;
    p->status = TC_INVALID("the attribute '%s' is %" PRId64 ", but must be from %d to %d", name,
                           value, least, most);
    return fallback;
}

int32_t tc_field_int(tc_parse *p, const char *name, int32_t fallback, int32_t least, int32_t most) {
    return tc_field_item(p, name, 0, fallback, least, most);
}

bool tc_field_flag(tc_parse *p, const char *name, bool fallback) {
    return tc_field_int(p, name, fallback, 0, 1);
}

float tc_field_float(tc_parse *p, const char *name, float fallback) {
    tc_tensor numbers;
    return find(p, name, TC_FLOATS, 0, &numbers) ? (float)tc_real_at(&numbers, 0) : fallback;
}

tc_status tc_check_plugin_version(tc_parse *p, int newest) {
    /* These tell TensorRT where to find the plugin, and how to call it. */
    TC_IGNORE_ATTRIBUTES(p, "plugin_namespace", "tensorrt_plugin_shape_input_indices", "aot");
    const char *version = tc_attribute_string(p, "plugin_version", "1");
    if (version[0] >= '1' && version[0] <= '0' + newest && !version[1]) return TERCEL_OK;
    return TC_UNSUPPORTED("plugin_version is '%s', but the newest known version is %d", version,
                          newest);
}
