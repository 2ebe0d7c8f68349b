/* How much memory a model and its contexts hold, and the limits on that. */
#pragma once

#include "engine/base/settings.h"

/* Starts a meter, and gives an allocator that counts what it takes from `source`. The meter goes
 * with the last block that is released, so `first` receives one, of TC_ALIGNMENT bytes. */
tc_status tc_meter_open(const tercel_allocator *source, const tercel_limits *limits,
                        tercel_allocator *metered, void **first);

/* For memory from elsewhere: add it first, which fails past the limit, and then either confirm that
 * it came or subtract it again. */
tc_status tc_meter_add(const tc_settings *settings, tercel_memory memory, size_t bytes);
void tc_meter_confirm(const tc_settings *settings, tercel_memory memory);
void tc_meter_subtract(const tc_settings *settings, tercel_memory memory, size_t bytes);

size_t tc_meter_held(const tc_settings *settings, tercel_memory memory);
size_t tc_meter_peak(const tc_settings *settings, tercel_memory memory);
/* How many requests the limits have refused. */
size_t tc_meter_refusals(const tc_settings *settings);

/* Inside the library a failed allocation is TERCEL_ERROR_MEMORY, whatever refused it. A public
 * function returns its status through this, which makes it TERCEL_ERROR_LIMIT if a meter did. */
tc_status tc_public_status(tc_status status);
