/* What the machine and the control groups allow, from made-up /proc and /sys files. */
#include "engine/base/poison.h"
#include "engine/base/resources.h"
#include "engine/base/system_memory.h"
#include "engine/cpu/machine.h"
#include "tests/engine/session.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static char root[] = "/tmp/tercel-XXXXXX";

static void make_root(void) {
    cr_assert(mkdtemp(root));
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_root(void) {
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(resources, .init = make_root, .fini = remove_root);

static void put(const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

Test(resources, come_from_the_machine_without_a_group) {
    cr_assert(tc_available_memory(root) == SIZE_MAX && tc_cpu_quota(root) == SIZE_MAX);
    put("proc/meminfo", "MemFree:   5 kB\nMemAvailable:   100 kB\nSwapFree:   20 kB\n");
    cr_assert_eq(tc_available_memory(root), 122880);
}

static void put_for_core(int cpu, const char *file, const char *text) {
    char name[128];
    snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/%s", cpu, file);
    put(name, text);
}

/* As on an RK3588, whose Cortex-A55s come before its Cortex-A76s. */
Test(resources, little_cores_beside_big_ones_do_not_count) {
    cpu_set_t allowed;
    cr_assert(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    const size_t count = (size_t)CPU_COUNT(&allowed);
    if (count < 2) cr_skip_test("needs two cores");
    cr_assert_eq(tc_usable_cores(root), count);
    int little = -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        if (little < 0) little = cpu;
        put_for_core(cpu, "cpu_capacity", cpu == little ? "414\n" : "1024\n");
        put_for_core(cpu, "cache/index0/size", cpu == little ? "32K\n" : "64K\n");
        put_for_core(cpu, "cache/index2/size", cpu == little ? "128K\n" : "1024K\n");
        put_for_core(cpu, "regs/identification/midr_el1",
                     cpu == little ? "0x00000000412fd050\n" : "0x00000000414fd0b0\n");
    }
    cr_assert_eq(tc_usable_cores(root), count - 1);
    cr_assert(tc_measure_caches(root).level1 == 65536 && tc_measure_caches(root).level2 == 1 << 20);
    char name[32];
    tc_processor_name(root, name, sizeof name);
    cr_assert_str_eq(name, "Cortex-A76");
    put_for_core(little, "cpu_capacity", "900\n");
    cr_assert_eq(tc_usable_cores(root), count);
}

Test(resources, come_from_the_tightest_group_of_version_2) {
    put("proc/meminfo", "MemAvailable: 100 kB\nSwapFree: 1 kB\n");
    put("proc/self/cgroup", "0::/pod/box\n");
    put("sys/fs/cgroup/pod/box/memory.max", "max\n");
    put("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/pod/memory.max", "9000\n");
    put("sys/fs/cgroup/pod/memory.current", "8000\n");
    put("sys/fs/cgroup/pod/memory.stat", "anon 7000\ninactive_file 300\nactive_file 20\n");
    put("sys/fs/cgroup/pod/cpu.max", "350000 100000\n");
    cr_assert_eq(tc_available_memory(root), 1320 + 1024);
    put("sys/fs/cgroup/pod/memory.swap.max", "0\n");
    cr_assert_eq(tc_available_memory(root), 1320);
    cr_assert_eq(tc_cpu_quota(root), 3);
}

Test(resources, come_from_a_container_of_version_1) {
    put("proc/self/cgroup", "5:cpuset:/x\n4:memory:/docker/id\n3:cpu,cpuacct:/docker/id\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    cr_assert(tc_available_memory(root) == SIZE_MAX && tc_cpu_quota(root) == SIZE_MAX);
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "8000\n");
    put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    cr_assert_eq(tc_available_memory(root), 1500);
    cr_assert_eq(tc_cpu_quota(root), 1);
}

/* Nothing here touches the memory, so a failure of these tests harms nothing else. */
Test(resources, granted_memory_counts_before_it_is_touched, .disabled = TC_POISONS) {
    void *blocks[12];
    const size_t eighth = tc_available_memory("") / 8;
    size_t count = 0;
    while (count < TC_COUNT(blocks) && (blocks[count] = tc_allocate(&tc_default_allocator, eighth)))
        count++;
    cr_assert(count > 0 && count < TC_COUNT(blocks));
    cr_assert(strstr(tercel_last_error(), "or its container has only"), "%s", tercel_last_error());
    while (count > 0) tc_release(&tc_default_allocator, blocks[--count]);
}

Test(resources, a_run_that_needs_more_than_there_is_fails) {
    TEST_CASE(g) {
        TEST_OP(g, "Expand", free_input(g), TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1), 0));
        g->options.limits = &(tercel_limits){TERCEL_INIT(tercel_limits), .tensor_bytes = SIZE_MAX};
        const session s = open_session(g);
        const float five = 5;
        int64_t count = 1L << 50;
        OK(feed_floats(s, 0, 1, &five) | feed_data(s, 1, TERCEL_INT64, TC_SHAPE(1), &count));
        FAILS(tercel_context_run(s.context), TERCEL_ERROR_MEMORY, "or its container has only");
        count = 2;
        OK(tercel_context_run(s.context));
        cr_assert_eq(floats(s, 0)[1], 5);
        close_session(s);
    }
}
