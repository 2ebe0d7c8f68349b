/* Every allocation is a mapping of its own that ends at a guard page. The few bytes that alignment
 * leaves around the data are poisoned and watched. */
#include "tests/gpu_sim/runtime/memory.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/gpu_sim/runtime/crash.h"
#include "tests/gpu_sim/runtime/stream.h"

enum { ALIGNMENT = 256, PAGE = 4096, GUARD = 1 << 20, QUARANTINE = 64 };

static sim_allocation *allocations;
static int freed_count;
static int64_t used_bytes[SIM_MAX_DEVICES];
static int open_device = -1;

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static unsigned char poison_at(const void *address) {
    return (uintptr_t)address % 2 ? 0x7f : 0xff;
}

__attribute__((no_sanitize("address", "undefined"))) void sim_poison(void *start, size_t bytes) {
    unsigned char *at = start, *end = at + bytes;
    for (; at < end && (uintptr_t)at % 8; at++) *at = poison_at(at);
    for (; end - at >= 8; at += 8) *(uint64_t *)at = UINT64_C(0x7fff7fff7fff7fff);
    for (; at < end; at++) *at = poison_at(at);
}

__attribute__((no_sanitize("address"))) static bool is_poison(const char *at, const char *end) {
    while (at < end && (unsigned char)*at == poison_at(at)) at++;
    return at == end;
}

sim_allocation *sim_find_allocation(const void *address) {
    sim_allocation *a = allocations;
    while (a && (uintptr_t)address - (uintptr_t)a->mapping >= a->mapping_bytes) a = a->next;
    return a;
}

bool sim_holds(const sim_allocation *a, const void *start, size_t bytes) {
    const size_t offset = (uintptr_t)start - (uintptr_t)a->data;
    return !a->freed && offset <= a->bytes && bytes <= a->bytes - offset;
}

void sim_require_device_range(const void *start, size_t bytes, const char *what) {
    const sim_allocation *a = sim_find_allocation(start);
    if (!a) sim_fault("%s is at %p, which is not device memory", what, start);
    if (a->freed) sim_fault("%s is in freed memory", what);
    if (a->device != SIM_PINNED && a->device != sim_current_device)
        sim_fault("%s is on device %d, not %d", what, a->device, sim_current_device);
    if (!sim_holds(a, start, bytes))
        sim_fault("%s needs %zu bytes at offset %td of an allocation of %zu", what, bytes,
                  (const char *)start - a->data, a->bytes);
}

static void protect(sim_allocation *a, bool open) {
    const int access = open ? PROT_READ | PROT_WRITE : PROT_NONE;
    if (mprotect(a->mapping + GUARD, a->mapping_bytes - 2 * (size_t)GUARD, access) != 0)
        sim_fault("cannot change the protection of %zu bytes", a->bytes);
    a->open = open;
}

static void check_margins(const sim_allocation *a) {
    if (!is_poison(a->data - ALIGNMENT, a->data) ||
        !is_poison(a->data + a->bytes, a->data + round_up(a->bytes, ALIGNMENT)))
        sim_fault("overrun: bytes next to an allocation of %zu were written; a sanitized build "
                  "names the line",
                  a->bytes);
}

void sim_open_allocation(sim_allocation *a) {
    if (!a || a->open || a->freed) return;
    protect(a, true);
    open_device = -1;
}

static void open_only(int device) {
    for (sim_allocation *a = allocations; a; a = a->next) {
        if (a->freed || a->device == SIM_PINNED || a->open == (a->device == device)) continue;
        if (a->open) check_margins(a);
        protect(a, !a->open);
    }
    open_device = device;
}

void sim_open_device(int device) {
    if (open_device != device) open_only(device);
}

void sim_close_memory(void) {
    open_only(-1);
}

static void account(const sim_allocation *a, int64_t sign) {
    const int64_t change = sign * (int64_t)a->bytes;
    if (a->device == SIM_PINNED) {
        sim_count.pinned_bytes += change;
    } else {
        sim_count.device_bytes += change;
        used_bytes[a->device] += change;
    }
}

static size_t room(int device) {
    if (device == SIM_PINNED) return (size_t)16 << 30;
    const int64_t left = sim_setting.memory_limit - used_bytes[device];
    return left > 0 ? left : 0;
}

static cudaError_t allocate(void **result, size_t bytes, int device) {
    SIM_TRY(sim_check_unsafe_call());
    *result = NULL;
    if (bytes == 0) return cudaSuccess;
    if (bytes > room(device)) return sim_error(cudaErrorMemoryAllocation);
    const size_t padded = round_up(bytes, ALIGNMENT), body = round_up(padded + ALIGNMENT, PAGE);
    sim_allocation a = {.bytes = bytes, .device = device, .next = allocations};
    a.mapping_bytes = body + 2 * (size_t)GUARD;
    a.mapping = mmap(NULL, a.mapping_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (a.mapping == MAP_FAILED) return sim_error(cudaErrorMemoryAllocation);
    a.data = a.mapping + GUARD + body - padded;
    protect(&a, true);
    sim_poison(a.mapping + GUARD, body - padded);
    const size_t untouched = sim_setting.dry_run ? bytes : 0;
    sim_poison(a.data + untouched, padded - untouched);
    ASAN_POISON_MEMORY_REGION(a.mapping + GUARD, body - padded);
    ASAN_POISON_MEMORY_REGION(a.data + bytes, padded - bytes);
    protect(&a, device == SIM_PINNED);
    allocations = sim_clone(&a, sizeof a);
    account(&a, 1);
    sim_count.allocations++;
    sim_explain_crashes();
    *result = a.data;
    return cudaSuccess;
}

/* Freed addresses stay reserved for a while, so that a stale pointer faults. */
static void trim_quarantine(void) {
    for (sim_allocation **link = &allocations; *link;) {
        sim_allocation *a = *link;
        if (!a->freed) {
            link = &a->next;
            continue;
        }
        *link = a->next;
        munmap(a->mapping, a->mapping_bytes);
        free(a);
    }
    freed_count = 0;
}

static cudaError_t release(void *data, bool pinned) {
    SIM_TRY(sim_check_unsafe_call());
    if (!data) return cudaSuccess;
    sim_allocation *a = sim_find_allocation(data);
    if (!a || a->freed || a->data != data || pinned != (a->device == SIM_PINNED))
        return SIM_REFUSE(cudaErrorInvalidValue, "%p is not a live allocation of this kind", data);
    for (int device = 0; device < sim_setting.device_count; device++)
        if (pinned || device == a->device) SIM_TRY(sim_wait_to_free(device));
    if (pinned) check_margins(a);
    if (freed_count++ == QUARANTINE) trim_quarantine();
    ASAN_UNPOISON_MEMORY_REGION(a->mapping + GUARD, a->mapping_bytes - 2 * (size_t)GUARD);
    protect(a, false);
    madvise(a->mapping, a->mapping_bytes, MADV_DONTNEED);
    a->freed = true;
    account(a, -1);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **data, size_t bytes) {
    SIM_CALL();
    return allocate(data, bytes, sim_current_device);
}

cudaError_t cudaMallocHost(void **data, size_t bytes) {
    SIM_CALL();
    return allocate(data, bytes, SIM_PINNED);
}

cudaError_t cudaHostAlloc(void **data, size_t bytes, unsigned flags) {
    SIM_CALL();
    if (flags & ~(cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined))
        return SIM_REFUSE(cudaErrorInvalidValue, "unknown flags %#x", flags);
    return allocate(data, bytes, SIM_PINNED);
}

cudaError_t cudaFree(void *data) {
    SIM_RELEASE();
    SIM_TRY(release(data, false));
    return entry;
}

cudaError_t cudaFreeHost(void *data) {
    SIM_RELEASE();
    SIM_TRY(release(data, true));
    return entry;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    SIM_CALL();
    *free_bytes = room(sim_current_device);
    *total_bytes = sim_setting.memory_limit;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *found, const void *address) {
    SIM_CALL();
    const sim_allocation *a = sim_find_allocation(address);
    *found = (struct cudaPointerAttributes){.device = cudaInvalidDeviceId};
    if (!a || !sim_holds(a, address, 1)) return cudaSuccess;
    const bool pinned = a->device == SIM_PINNED;
    found->type = pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    found->device = pinned ? sim_current_device : a->device;
    found->devicePointer = (void *)address;
    found->hostPointer = pinned ? (void *)address : NULL;
    return cudaSuccess;
}
