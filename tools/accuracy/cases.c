/* Fills a folder under another name, and then renames it. */
#include "tools/accuracy/cases.h"

#include "engine/base/draft.h"
#include "parser/data.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static tc_status cannot_write(const char *folder, int error) {
    char reason[128];
    return TC_FAIL(TERCEL_ERROR_IO, "cannot write a case to %s: %s", folder,
                   strerror_r(error, reason, sizeof reason));
}

static bool is_empty(DIR *folder) {
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's own */
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) return false;
    return true;
}

tc_status tc_check_case_folder(const char *folder) {
    char copy[PATH_MAX];
    if ((size_t)snprintf(copy, sizeof copy, "%s", folder) >= sizeof copy)
        return cannot_write(folder, ENAMETOOLONG);
    if (!*folder || access(dirname(copy), W_OK | X_OK) != 0)
        return cannot_write(folder, *folder ? errno : ENOENT);
    DIR *existing = opendir(folder);
    if (!existing) return errno == ENOENT ? TERCEL_OK : cannot_write(folder, errno);
    const bool empty = is_empty(existing);
    closedir(existing);
    return empty ? TERCEL_OK : cannot_write(folder, ENOTEMPTY);
}

static tc_status write_side(tc_pool *pool, const char *folder, const char *noun,
                            const tercel_port *const *ports, const tc_tensor *tensors,
                            size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *path = tc_pool_format(pool, "%s/%s_%zu.pb", folder, noun, i);
        TC_TRY_MEMORY(path);
        TC_TRY_IN(tc_write_data_file(pool->allocator, ports[i], &tensors[i], path), "%s '%s'", noun,
                  ports[i]->name);
    }
    return TERCEL_OK;
}

static tc_status write_data_set(tc_pool *pool, const char *folder, const tc_data_set *data) {
    const tc_ports *ports = data->ports;
    TC_TRY(write_side(pool, folder, "input", ports->inputs, data->inputs, ports->input_count));
    return write_side(pool, folder, "output", ports->outputs, data->outputs, ports->output_count);
}

static tc_status write_case(tc_pool *pool, const char *folder, const tc_document *document,
                            const tc_data_set *data) {
    const char *model = tc_pool_format(pool, "%s/model.onnx", folder);
    const char *data_set = tc_pool_format(pool, "%s/test_data_set_0", folder);
    TC_TRY_MEMORY(model && data_set);
    TC_TRY(tc_write_file(document, model));
    if (mkdir(data_set, 0777) != 0) return cannot_write(folder, errno);
    return write_data_set(pool, data_set, data);
}

tc_status tc_save_case(tc_pool *pool, const char *folder, const tc_document *document,
                       const tc_data_set *data) {
    tc_draft *draft;
    TC_TRY(tc_check_case_folder(folder));
    TC_TRY_IN(tc_draft_folder(pool, folder, &draft), "cannot write a case to %s", folder);
    TC_TRY(write_case(pool, draft->temporary, document, data));
    TC_TRY_IN(tc_draft_commit(draft), "cannot write a case to %s", folder);
    return TERCEL_OK;
}

static bool has_data_set(const char *folder, size_t number) {
    char path[PATH_MAX];
    return (size_t)snprintf(path, sizeof path, "%s/test_data_set_%zu", folder, number) <
               sizeof path &&
           access(path, F_OK) == 0;
}

/* By doubling and then halving, since a case may get thousands, one call at a time. */
static size_t count_data_sets(const char *folder) {
    size_t present = 0, absent = 1;
    for (; has_data_set(folder, absent); absent *= 2) present = absent;
    while (present + 1 < absent) {
        const size_t middle = present + (absent - present) / 2;
        *(has_data_set(folder, middle) ? &present : &absent) = middle;
    }
    return absent;
}

tc_status tc_add_to_case(tc_pool *pool, const char *folder, const tc_data_set *data) {
    if (!has_data_set(folder, 0))
        return TC_FAIL(TERCEL_ERROR_IO, "%s is not a case: it has no data set", folder);
    const char *data_set =
        tc_pool_format(pool, "%s/test_data_set_%zu", folder, count_data_sets(folder));
    tc_draft *draft;
    TC_TRY_MEMORY(data_set);
    TC_TRY_IN(tc_draft_folder(pool, data_set, &draft), "cannot write a case to %s", folder);
    TC_TRY(write_data_set(pool, draft->temporary, data));
    TC_TRY_IN(tc_draft_commit(draft), "cannot write a case to %s", folder);
    return TERCEL_OK;
}
