/* Opens the devices that the options name. */
#include "tercel/devices.h"
#include "engine/api/handles.h"
#include "engine/passes/name_set.h"
#include "engine/tuning/table.h"

#include <stdlib.h>
#include <string.h>

#define DEVICE(kind) extern const tc_device_kind tc_device_kind_##kind;
#include "engine/api/lists/devices.def"
#undef DEVICE

static const tc_device_kind *const kinds[] = {
#define DEVICE(kind) &tc_device_kind_##kind,
#include "engine/api/lists/devices.def"
#undef DEVICE
};

/* The attempt has a pool of its own, so that a model on the CPU keeps nothing on the GPU. */
static tc_status open_if_usable(const tc_device_kind *kind, tc_pool *pool,
                                const tc_settings *settings, tc_device **device) {
    tc_pool *attempt;
    TC_NEW(attempt, pool, 1);
    attempt->allocator = pool->allocator;
    TC_TRY(tc_pool_defer(pool, tc_pool_cleanup, attempt));
    const tc_status status = kind->open(attempt, settings, 0, device);
    if (status != TERCEL_ERROR_DEVICE && status != TERCEL_ERROR_MEMORY) return status;
    if (kind->is_present())
        tc_log(settings, TERCEL_LOG_WARNING, "running on the CPU, as the GPU cannot be used: %s",
               tc_message_buffer());
    else
        tc_log(settings, TERCEL_LOG_INFO, "no usable GPU: %s", tc_message_buffer());
    *device = NULL;
    tc_pool_free(attempt);
    return TERCEL_OK;
}

/* Whether `name` is the kind's, perhaps with a number after a colon. */
static bool names_kind(const char *name, const tc_device_kind *kind, int *index) {
    const size_t length = strlen(kind->name);
    *index = 0;
    if (strncmp(name, kind->name, length) != 0) return false;
    if (!kind->is_present || name[length] != ':') return name[length] == '\0';
    const char *number = name + length + 1;
    const size_t digits = strspn(number, "0123456789");
    *index = (int)strtol(number, NULL, 10);
    return digits >= 1 && digits <= 4 && number[digits] == '\0';
}

static tc_status refuse_name(const char *name) {
    tc_message_set("unknown device '%s': use auto", name);
    for (size_t i = 0; i < TC_COUNT(kinds); i++) {
        tc_message_append("%s%s", i + 1 < TC_COUNT(kinds) ? ", " : " or ", kinds[i]->name);
        if (kinds[i]->is_present) tc_message_append(", %s:N", kinds[i]->name);
    }
    return TERCEL_ERROR_ARGUMENT;
}

static tc_status open_named(tc_pool *pool, const tc_settings *settings, tc_device **on) {
    const char *name = settings->device;
    for (size_t i = 0; i < TC_COUNT(kinds); i++) {
        int index;
        if (!names_kind(name, kinds[i], &index)) continue;
        if (!kinds[i]->is_present) return kinds[i]->open(pool, settings, index, &on[TC_HOST]);
        TC_TRY_IN(kinds[i]->open(pool, settings, index, &on[TC_DEVICE]), "cannot use %s", name);
        return TERCEL_OK;
    }
    return refuse_name(name);
}

static tc_status open_best(tc_pool *pool, const tc_settings *settings, tc_device **on) {
    for (size_t i = 0; i < TC_COUNT(kinds) && !on[TC_DEVICE]; i++)
        if (kinds[i]->is_present) TC_TRY(open_if_usable(kinds[i], pool, settings, &on[TC_DEVICE]));
    return TERCEL_OK;
}

static tc_status list_wide_nodes(tc_pool *pool, tc_device *device) {
    tc_name_set *names;
    TC_NEW(names, pool, 1);
    names->pool.allocator = pool->allocator;
    device->traits.wide_nodes = names;
    return tc_pool_defer(pool, tc_pool_cleanup, &names->pool);
}

tc_status tc_open_devices(tc_pool *pool, const tc_settings *settings, tc_devices *devices) {
    *devices = (tc_devices){0};
    tc_device **on = devices->on;
    TC_TRY((strcmp(settings->device, "auto") == 0 ? open_best : open_named)(pool, settings, on));
    if (!on[TC_HOST]) TC_TRY(tc_device_kind_cpu.open(pool, settings, 0, &on[TC_HOST]));
    devices->main = on[on[TC_DEVICE] ? TC_DEVICE : TC_HOST];
    if (on[TC_DEVICE] && devices->main->info.precision == TERCEL_PRECISION_FAST)
        TC_TRY(list_wide_nodes(pool, devices->main));
    tc_cache *cache; /* made last, so that it is emptied while the devices are still open */
    TC_TRY(tc_cache_create(pool, &cache));
    for (int side = 0; side < TC_SIDES; side++)
        if (on[side]) on[side]->cache = cache;
    if (!devices->main->backend->trials || tc_is_disabled(settings, "tuning")) return TERCEL_OK;
    return tc_tuning_open(pool, settings, devices->main->identity, &devices->tuning);
}

tercel_status tercel_gpu_count(size_t *count) {
    TC_REQUIRE_POINTER(count);
    int found = 0;
    const tc_status status = tc_device_kind_cuda.count(&found);
    *count = (size_t)found;
    return status;
}
