/* Cores, caches and the processor's name, from Linux. The cpuinfo library knows nothing of a
 * container's quota, and prints to standard error where /sys is not mounted. */
#include "engine/cpu/machine.h"

#include "engine/base/resources.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Hyperthreads share the FMA units, so each core counts once. */
static size_t cores_in_affinity(void) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return (size_t)TC_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        char siblings[32];
        tc_read_system_file(siblings, sizeof siblings,
                            "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        const long first = *siblings ? strtol(siblings, NULL, 10) : cpu;
        CPU_SET(first, &cores);
    }
    return (size_t)CPU_COUNT(&cores);
}

size_t tc_usable_cores(void) {
    const size_t affinity = cores_in_affinity(), quota = tc_cpu_quota("");
    return TC_MAX(TC_MIN(affinity, quota), 1);
}

static int64_t cache_size(int name, int64_t fallback) {
    const long size = sysconf(name);
    return size > 0 ? size : fallback;
}

tc_cache_sizes tc_measure_caches(void) {
    enum { KIB = 1024, MOST_LEVEL3_FOR_A_CORE = 4096 * KIB };
    const int64_t level3 = cache_size(_SC_LEVEL3_CACHE_SIZE, 2048 * KIB);
    return (tc_cache_sizes){cache_size(_SC_LEVEL1_DCACHE_SIZE, 32 * KIB),
                            cache_size(_SC_LEVEL2_CACHE_SIZE, 512 * KIB),
                            TC_MIN(level3, MOST_LEVEL3_FOR_A_CORE)};
}

void tc_processor_name(char *name, size_t size) {
    char info[1024];
    const char *line =
        strstr(tc_read_system_file(info, sizeof info, "/proc/cpuinfo"), "model name");
    const char *value = line ? line + strcspn(line, ":") : "CPU";
    value += strspn(value, ": ");
    snprintf(name, size, "%.*s", (int)strcspn(value, "\n"), value);
}

bool tc_processor_has(tc_instruction_set set) {
#ifdef __x86_64__
    if (set == TC_AVX2) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (set == TC_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
#endif
    return set == TC_PORTABLE;
}

bool tc_processor_has_vnni(tc_instruction_set set TC_UNUSED) {
#ifdef __x86_64__
    unsigned features, other;
    if (set == TC_AVX512) return __builtin_cpu_supports("avx512vnni");
    if (set == TC_AVX2)
        return __get_cpuid_count(7, 1, &features, &other, &other, &other) &&
               (features & bit_AVXVNNI);
#endif
    return false;
}
