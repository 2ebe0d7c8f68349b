/* Memory and files as sources. */
#include "parser/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

tc_status tc_read_extent(tc_extent extent, void *target) {
    if (extent.size == 0) return TERCEL_OK;
    return extent.source->read(extent.source, extent.offset, extent.size, target);
}

const void *tc_mapped_extent(tc_extent extent) {
    return extent.size && extent.source->mapping ? extent.source->mapping + extent.offset : NULL;
}

static tc_status read_memory(tc_source *source, size_t offset, size_t size, void *target) {
    memcpy(target, ((tc_memory_source *)source)->bytes + offset, size);
    return TERCEL_OK;
}

tc_extent tc_memory_extent(tc_memory_source *source, const void *bytes, size_t size) {
    *source = (tc_memory_source){.source.read = read_memory, .bytes = bytes};
    return (tc_extent){.source = &source->source, .size = size};
}

tc_status tc_system_failure(const char *what) {
    char reason[128];
    return TC_FAIL(errno == ENOMEM ? TERCEL_ERROR_MEMORY : TERCEL_ERROR_IO, "%s: %s", what,
                   strerror_r(errno, reason, sizeof reason));
}

static tc_status open_descriptor(tc_file *file) {
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would hang */
    return file->descriptor >= 0 ? TERCEL_OK : tc_system_failure("cannot open the file");
}

static tc_status has_changed(void) {
    return TC_FAIL(TERCEL_ERROR_IO, "the file changed while it was being read");
}

/* Not by st_ctime, which also moves when another file takes this one's name. */
tc_status tc_check_unchanged(const tc_file *file) {
    if (file->descriptor < 0) return TERCEL_OK;
    const struct stat *then = &file->facts;
    struct stat now;
    if (fstat(file->descriptor, &now) != 0) return tc_system_failure("cannot read the file");
    const bool same = now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
                      now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
                      now.st_mtim.tv_nsec == then->st_mtim.tv_nsec;
    return same ? TERCEL_OK : has_changed();
}

static tc_status read_file(tc_source *source, size_t offset, size_t size, void *target) {
    tc_file *file = (tc_file *)source;
    if (file->descriptor < 0) TC_TRY(open_descriptor(file));
    for (size_t done = 0; done < size;) {
        const ssize_t count =
            pread(file->descriptor, (char *)target + done, size - done, (off_t)(offset + done));
        if (count == 0) return has_changed();
        if (count < 0 && errno != EINTR) return tc_system_failure("cannot read the file");
        if (count > 0) done += (size_t)count;
    }
    return TERCEL_OK;
}

void tc_close_file(tc_file *file) {
    if (file->descriptor >= 0) close(file->descriptor);
    file->descriptor = -1;
}

static void close_with_pool(void *file) {
    tc_close_file(file);
}

tc_status tc_open_file(tc_pool *pool, const char *path, tc_file **opened) {
    tc_file *file;
    TC_NEW(file, pool, 1);
    *file = (tc_file){.source.read = read_file, .path = path};
    TC_TRY(open_descriptor(file));
    TC_TRY(tc_pool_defer(pool, close_with_pool, file));
    if (fstat(file->descriptor, &file->facts) != 0)
        return tc_system_failure("cannot read the file");
    if (!S_ISREG(file->facts.st_mode))
        return TC_FAIL(TERCEL_ERROR_IO, "it is %s, not a file",
                       S_ISDIR(file->facts.st_mode) ? "a folder" : "a pipe or a device");
    *opened = file;
    return TERCEL_OK;
}

typedef struct mapping {
    void *data;
    size_t size;
} mapping;

static void unmap(void *argument) {
    const mapping *m = argument;
    munmap(m->data, m->size);
}

tc_status tc_map_file(tc_pool *pool, tc_file *file) {
    if (file->facts.st_size == 0) return TERCEL_OK;
    mapping *m;
    TC_NEW(m, pool, 1);
    m->size = (size_t)file->facts.st_size;
    m->data = mmap(NULL, m->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (m->data == MAP_FAILED) return tc_system_failure("cannot map the file");
    file->source.mapping = m->data;
    return tc_pool_defer(pool, unmap, m);
}
