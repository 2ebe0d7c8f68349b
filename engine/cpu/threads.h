/* A context's way to its model's threads. Kernels reach them through tc_parallel(). */
#pragma once

#include "engine/cpu/cpu.h"
#include "engine/cpu/team.h"

typedef struct tc_cpu_device {
    tc_device base;
    tc_cache_sizes caches;
    tc_integer_products integer_products;
    tc_team *team;
} tc_cpu_device;

tc_status tc_cpu_create_queue(tc_pool *pool, tc_device *device, void *stream, tc_queue **queue);
tc_status tc_cpu_take_turn(tc_device *device, tc_status (*work)(void *), void *argument);
tc_status tc_cpu_enclose(tc_queue *queue, tc_status (*work)(void *), void *argument);
