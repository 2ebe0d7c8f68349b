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
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

enum { KIB = 1024 };

/* The first number in one of a core's files, or `otherwise`. */
static long read_number(const char *root, int cpu, const char *file, long otherwise) {
    char text[32];
    tc_read_system_file(text, sizeof text, "%s/sys/devices/system/cpu/cpu%d/%s", root, cpu, file);
    return *text ? strtol(text, NULL, 0) : otherwise;
}

static cpu_set_t allowed_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return allowed;
    CPU_ZERO(&allowed);
    for (long cpu = sysconf(_SC_NPROCESSORS_ONLN); cpu-- > 0;) CPU_SET(cpu, &allowed);
    return allowed;
}

/* Linux gives it only where cores may differ. */
static long capacity_of(const char *root, int cpu) {
    return read_number(root, cpu, "cpu_capacity", 0);
}

static int quickest_cpu(const char *root, const cpu_set_t *allowed) {
    int quickest = 0;
    long most = -1;
    for (int cpu = 0; cpu < CPU_SETSIZE && most != 0; cpu++) {
        const long capacity = CPU_ISSET(cpu, allowed) ? capacity_of(root, cpu) : -1;
        if (capacity <= most) continue;
        quickest = cpu;
        most = capacity;
    }
    return quickest;
}

/* Hyperthreads share the FMA units, so each core counts once. At the end of every step the others
 * would wait for a core of under half their speed, and Linux moves busy threads off such cores. */
size_t tc_usable_cores(const char *root) {
    const cpu_set_t allowed = allowed_cpus();
    const long most = capacity_of(root, quickest_cpu(root, &allowed));
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && (most == 0 || 2 * capacity_of(root, cpu) > most)) {
            const long first = read_number(root, cpu, "topology/thread_siblings_list", cpu);
            CPU_SET(first, &cores);
        }
    const size_t count = (size_t)CPU_COUNT(&cores), quota = tc_cpu_quota(root);
    return TC_MAX(TC_MIN(count, quota), 1);
}

/* The C library knows the sizes only on x86. Linux lists the caches for data, for instructions, and
 * of each further level, in KiB. */
static int64_t cache_size(const char *root, int name, const char *file, int64_t usual_kib) {
    const long size = *root ? 0 : sysconf(name);
    if (size > 0) return size;
    const cpu_set_t allowed = allowed_cpus();
    const long kib = read_number(root, quickest_cpu(root, &allowed), file, 0);
    return KIB * (kib > 0 ? kib : usual_kib);
}

tc_cache_sizes tc_measure_caches(const char *root) {
    enum { MOST_LEVEL3_FOR_A_CORE = 4096 * KIB };
    const int64_t level3 = cache_size(root, _SC_LEVEL3_CACHE_SIZE, "cache/index3/size", 2048);
    return (tc_cache_sizes){
        .level1 = cache_size(root, _SC_LEVEL1_DCACHE_SIZE, "cache/index0/size", 32),
        .level2 = cache_size(root, _SC_LEVEL2_CACHE_SIZE, "cache/index2/size", 512),
        .level3 = TC_MIN(level3, MOST_LEVEL3_FOR_A_CORE)};
}

/* Arm's cores have a maker's and a part's number in place of a name. */
static const char *name_of_arm_core(const char *root) {
    enum { ARM = 0x41 };
    static const struct {
        long part;
        const char *name;
    } cores[] = {{0xd03, "Cortex-A53"},   {0xd05, "Cortex-A55"},  {0xd07, "Cortex-A57"},
                 {0xd08, "Cortex-A72"},   {0xd09, "Cortex-A73"},  {0xd0b, "Cortex-A76"},
                 {0xd0c, "Neoverse N1"},  {0xd40, "Neoverse V1"}, {0xd41, "Cortex-A78"},
                 {0xd42, "Cortex-A78AE"}, {0xd49, "Neoverse N2"}, {0xd4f, "Neoverse V2"}};
    const cpu_set_t allowed = allowed_cpus();
    const long id =
        read_number(root, quickest_cpu(root, &allowed), "regs/identification/midr_el1", 0);
    for (size_t i = 0; i < TC_COUNT(cores); i++)
        if (id >> 24 == ARM && (id >> 4 & 0xfff) == cores[i].part) return cores[i].name;
    return NULL;
}

void tc_processor_name(const char *root, char *name, size_t size) {
    char info[1024];
    const char *line =
        strstr(tc_read_system_file(info, sizeof info, "%s/proc/cpuinfo", root), "model name");
    const char *value = name_of_arm_core(root);
    if (!value) value = line ? line + strcspn(line, ":") : "CPU";
    value += strspn(value, ": ");
    snprintf(name, size, "%.*s", (int)strcspn(value, "\n"), value);
}

bool tc_processor_has(tc_instruction_set set) {
#ifdef __x86_64__
    if (set == TC_AVX2) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (set == TC_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
#elif defined(__aarch64__)
    if (set == TC_ARM_NEON) return true;
#endif
    return set == TC_PORTABLE;
}

/* On Arm, Linux reports what every core has, so a thread may move between unequal ones. */
tc_integer_products tc_processor_products(tc_instruction_set set TC_UNUSED) {
#ifdef __x86_64__
    unsigned features, other;
    if (set == TC_AVX512 && __builtin_cpu_supports("avx512vnni")) return TC_DOT_PRODUCTS;
    if (set == TC_AVX2 && __get_cpuid_count(7, 1, &features, &other, &other, &other) &&
        (features & bit_AVXVNNI))
        return TC_DOT_PRODUCTS;
#elif defined(__aarch64__)
    if (set == TC_ARM_NEON && getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        return getauxval(AT_HWCAP2) & HWCAP2_I8MM ? TC_MATRIX_PRODUCTS : TC_DOT_PRODUCTS;
#endif
    return TC_PLAIN_PRODUCTS;
}
