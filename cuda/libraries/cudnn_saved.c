/* A file is a header, in the host's byte order, and then the plan's JSON. */
#include "cuda/libraries/cudnn_saved.h"

#include "cuda/libraries/imports.h"
#include "engine/base/cache_folder.h"
#include "engine/base/draft.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A plan has about 100 KB. */
enum { MOST_BYTES = 64 << 20 };

typedef struct header {
    tc_digest checksum;
    uint32_t rank, tensor_cores;
} header;

/* The identity covers this file's source too, so no other format is ever met under a name. */
static tc_digest name_of(const tc_cuda_device *device, tc_digest key) {
    tc_digest name = device->base.identity;
    tc_digest_add(&name, &key, sizeof key);
    return name;
}

static tc_status path_of(tc_pool *pool, const tc_cuda_device *device, tc_digest name,
                         const char **path) {
    return tc_cache_file_path(pool, device->base.settings, name, ".cudnn", path);
}

/* It starts from the name, so that another plan's file does not pass for this one. */
static tc_digest checksum(tc_digest name, const header *h, size_t length) {
    TC_DIGEST_INTEGERS(&name, h->rank, h->tensor_cores);
    tc_digest_add(&name, h + 1, length);
    return name;
}

static tc_status read_open(tc_pool *pool, int file, tc_digest name, tc_saved_plan *saved) {
    struct stat about;
    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode) ||
        about.st_size <= (off_t)sizeof(header) || about.st_size > MOST_BYTES)
        return TERCEL_OK;
    const size_t bytes = (size_t)about.st_size, length = bytes - sizeof(header);
    const header *h;
    void *contents;
    TC_TRY_MEMORY(h = contents = tc_pool_uninitialized(pool, bytes, 1));
    if (read(file, contents, bytes) == (ssize_t)bytes &&
        tc_digest_equal(h->checksum, checksum(name, h, length)))
        *saved = (tc_saved_plan){.json = (const char *)(h + 1),
                                 .length = length,
                                 .rank = h->rank,
                                 .tensor_cores = h->tensor_cores};
    return TERCEL_OK;
}

tc_status tc_cudnn_read_saved(tc_pool *pool, const tc_cuda_device *device, tc_digest key,
                              tc_saved_plan *saved) {
    const tc_digest name = name_of(device, key);
    const char *path;
    *saved = (tc_saved_plan){0};
    TC_TRY(path_of(pool, device, name, &path));
    const int file = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (file < 0) return TERCEL_OK;
    const tc_status status = read_open(pool, file, name, saved);
    close(file);
    if (status == TERCEL_OK && !saved->json)
        tc_log(device->base.settings, TERCEL_LOG_INFO,
               "the saved plan '%s' is damaged, and is compiled again", path);
    return status;
}

static tc_status write_plan(tc_pool *pool, const char *path, tc_digest name,
                            const tc_cudnn_plan *plan) {
    int64_t length = 0;
    TC_TRY(tc_cudnn_status(tc_nvidia.cudnnBackendGetAttribute(
                               plan->plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                               CUDNN_TYPE_CHAR, 0, &length, NULL),
                           "describing a plan"));
    header *h;
    TC_TRY_MEMORY(h = tc_pool_uninitialized(pool, sizeof *h + (size_t)length, 1));
    tc_describer d = {.pool = pool};
    length = TC_GET(&d, plan->plan, EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, length, h + 1);
    TC_TRY(d.status);
    *h = (header){.rank = plan->rank, .tensor_cores = plan->tensor_cores};
    h->checksum = checksum(name, h, (size_t)length);
    return tc_replace_file(pool, path, h, sizeof *h + (size_t)length);
}

tc_status tc_cudnn_save(const tc_cuda_device *device, tc_digest key, const tc_cudnn_plan *plan) {
    const tc_digest name = name_of(device, key);
    tc_pool pool = {.allocator = device->base.settings->allocator};
    const char *path;
    tc_status status = path_of(&pool, device, name, &path);
    if (status == TERCEL_OK && path) status = write_plan(&pool, path, name, plan);
    if (status == TERCEL_ERROR_IO || status == TERCEL_ERROR_UNSUPPORTED) {
        tc_log(device->base.settings, TERCEL_LOG_INFO, "cannot save a plan as '%s': %s", path,
               tc_message_buffer());
        status = TERCEL_OK;
    }
    tc_pool_free(&pool);
    return status;
}
