/* Reads --limit. */
#include "cli/model/limits.h"

#include <string.h>

#include "cli/base/limits.h"

tc_own_limits tc_command_limits = {.tensor_bytes = (size_t)16 << 30, .image_pixels = 1 << 28};

static const struct {
    const char *name;
    size_t offset;
} limits[] = {
    {"nesting", offsetof(tercel_limits, nesting)},
    {"nodes", offsetof(tercel_limits, nodes)},
    {"rank", offsetof(tercel_limits, rank)},
    {"tensor-bytes", offsetof(tercel_limits, tensor_bytes)},
    {"folded-bytes", offsetof(tercel_limits, folded_bytes)},
    {"loop-trips", offsetof(tercel_limits, loop_trips)},
    {"image-pixels", offsetof(tercel_limits, image_pixels)},
    {"host-bytes", offsetof(tercel_limits, host_bytes)},
    {"device-bytes", offsetof(tercel_limits, device_bytes)},
};

static bool read_size(const char *text, size_t *size) {
    static const char units[] = "KMG";
    int64_t number;
    if (!tc_scan_whole(&text, &number) || number == 0) return false;
    const char *unit = *text ? strchr(units, *text) : NULL;
    if (text[unit != NULL]) return false;
    const size_t scale = unit ? (size_t)1024 << 10 * (unit - units) : 1;
    return !__builtin_mul_overflow((size_t)number, scale, size);
}

static void apply_to_command(const tercel_limits *given) {
    if (given->tensor_bytes) tc_command_limits.tensor_bytes = given->tensor_bytes;
    if (given->image_pixels) tc_command_limits.image_pixels = given->image_pixels;
}

tc_exit tc_flag_limit(const char *text, void *field) {
    const size_t length = strcspn(text, "=");
    for (size_t i = 0; text[length] && i < TC_LENGTH(limits); i++) {
        if (strlen(limits[i].name) != length || memcmp(limits[i].name, text, length) != 0) continue;
        if (!read_size(text + length + 1, (size_t *)((char *)field + limits[i].offset)))
            return TC_REFUSE("expected a size such as 500 or 2G, not '%s'", text + length + 1);
        apply_to_command(field);
        return TC_EXIT_OK;
    }
    return TC_REFUSE("expected NAME=N, where NAME is nesting, nodes, rank, tensor-bytes, "
                     "folded-bytes, loop-trips, image-pixels, host-bytes or device-bytes");
}
