/* Reading /proc and /sys/fs/cgroup. */
#include "engine/base/resources.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_BYTES = 4096, KIB = 1024 };

char *tc_read_system_file(char *text, size_t size, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0) close(file);
    text[TC_MAX(length, 0)] = '\0';
    return text;
}

/* Files write "no limit" as "max", as -1 or as nearly 2^63. */
static size_t number_in(const char *text, size_t otherwise) {
    char *end;
    const long long number = strtoll(text, &end, 10);
    return end == text || number < 0 || number > LLONG_MAX / 2 ? otherwise : (size_t)number;
}

static size_t read_number(const char *folder, const char *name, size_t otherwise) {
    char text[32];
    return number_in(tc_read_system_file(text, sizeof text, "%s/%s", folder, name), otherwise);
}

/* The number on the line that starts with `key`. */
static size_t field(const char *text, const char *key, size_t otherwise) {
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n') return number_in(at + strlen(key), otherwise);
    return otherwise;
}

/* Lines read "4:cpu,cpuacct:/path". Version 2 has one, with no controller. */
static const char *find_group(char *lines, const char *controller) {
    char *rest, wanted[32], listed[128];
    snprintf(wanted, sizeof wanted, ",%s,", controller);
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *list = strchr(line, ':'), *path = list ? strchr(++list, ':') : NULL;
        if (!path) continue;
        snprintf(listed, sizeof listed, ",%.*s,", (int)(path - list), list);
        if (strstr(listed, wanted)) return path + 1;
    }
    return NULL;
}

typedef size_t group_limit(const char *folder, size_t free_swap);

/* The tightest from the process's group up to the root. A container may see its own group as that
 * root, and then the folders on the way do not exist. */
static size_t tightest(const char *root, const char *controller, group_limit *limit_of,
                       size_t free_swap) {
    char lines[TEXT_BYTES], folder[PATH_MAX];
    const char *group = find_group(
        tc_read_system_file(lines, sizeof lines, "%s/proc/self/cgroup", root), controller);
    if (!group) return SIZE_MAX;
    snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, *controller ? "/" : "",
             controller);
    char *below = folder + strlen(folder);
    if (strcmp(group, "/") != 0) snprintf(below, sizeof folder - strlen(folder), "%s", group);
    size_t least = SIZE_MAX;
    for (char *end = below + strlen(below); end; end = strrchr(below, '/')) {
        *end = '\0';
        const size_t limit = limit_of(folder, free_swap);
        least = TC_MIN(least, limit);
    }
    return least;
}

static size_t room_under(const char *folder, const char *limit_name, const char *usage_name,
                         size_t reclaimable) {
    const size_t limit = read_number(folder, limit_name, SIZE_MAX);
    if (limit == SIZE_MAX) return SIZE_MAX;
    const size_t usage = read_number(folder, usage_name, 0);
    const size_t used = usage - TC_MIN(usage, reclaimable);
    return limit - TC_MIN(limit, used);
}

static size_t plus_swap(size_t memory, size_t swap) {
    return memory == SIZE_MAX ? SIZE_MAX : memory + swap;
}

static size_t memory_in_v1(const char *folder, size_t free_swap) {
    char stat[TEXT_BYTES];
    tc_read_system_file(stat, sizeof stat, "%s/memory.stat", folder);
    const size_t cached =
        field(stat, "total_active_file ", 0) + field(stat, "total_inactive_file ", 0);
    const size_t memory =
        room_under(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", cached);
    const size_t both =
        room_under(folder, "memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes", cached);
    return TC_MIN(plus_swap(memory, free_swap), both);
}

static size_t memory_in_v2(const char *folder, size_t free_swap) {
    char stat[TEXT_BYTES];
    tc_read_system_file(stat, sizeof stat, "%s/memory.stat", folder);
    const size_t cached = field(stat, "active_file ", 0) + field(stat, "inactive_file ", 0) +
                          field(stat, "slab_reclaimable ", 0);
    const size_t swap = room_under(folder, "memory.swap.max", "memory.swap.current", 0);
    return plus_swap(room_under(folder, "memory.max", "memory.current", cached),
                     TC_MIN(swap, free_swap));
}

size_t tc_available_memory(const char *root) {
    char info[TEXT_BYTES];
    tc_read_system_file(info, sizeof info, "%s/proc/meminfo", root);
    const size_t free_kib = field(info, "MemAvailable:", SIZE_MAX);
    const size_t free_swap = field(info, "SwapFree:", 0) * KIB;
    const size_t machine = free_kib == SIZE_MAX ? SIZE_MAX : free_kib * KIB + free_swap;
    const size_t v1 = tightest(root, "memory", memory_in_v1, free_swap);
    const size_t v2 = tightest(root, "", memory_in_v2, free_swap);
    return TC_MIN(machine, TC_MIN(v1, v2));
}

static size_t cores_for(size_t quota, size_t period) {
    return quota > 0 && period > 0 ? TC_MAX(quota / period, 1) : SIZE_MAX;
}

static size_t cores_in_v1(const char *folder, size_t free_swap TC_UNUSED) {
    return cores_for(read_number(folder, "cpu.cfs_quota_us", 0),
                     read_number(folder, "cpu.cfs_period_us", 0));
}

static size_t cores_in_v2(const char *folder, size_t free_swap TC_UNUSED) {
    char text[64];
    tc_read_system_file(text, sizeof text, "%s/cpu.max", folder);
    return cores_for(number_in(text, 0), number_in(text + strcspn(text, " "), 0));
}

size_t tc_cpu_quota(const char *root) {
    const size_t v1 = tightest(root, "cpu", cores_in_v1, 0);
    const size_t v2 = tightest(root, "", cores_in_v2, 0);
    return TC_MIN(v1, v2);
}
