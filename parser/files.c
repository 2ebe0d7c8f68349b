/* Mapping the model's file, and external data from inside its folder. */
#include "parser/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static tc_status system_failure(const char *what) {
    char reason[128];
    return TC_FAIL(errno == ENOMEM ? TERCEL_ERROR_MEMORY : TERCEL_ERROR_IO, "%s: %s", what,
                   strerror_r(errno, reason, sizeof reason));
}

typedef struct mapped_file {
    tc_span bytes;
    tc_source_file id;
} mapped_file;

static void unmap(void *file) {
    const tc_span *bytes = &((mapped_file *)file)->bytes;
    if (bytes->len) munmap(bytes->data, bytes->len);
}

static tc_status map_open_file(tc_pool *pool, int descriptor, mapped_file *file) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0) return system_failure("cannot read the file");
    if (!S_ISREG(facts.st_mode))
        return TC_FAIL(TERCEL_ERROR_IO, "it is %s, not a file",
                       S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device");
    file->id = (tc_source_file){NULL, facts.st_dev, facts.st_ino};
    if (facts.st_size == 0) return TERCEL_OK;
    void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return system_failure("cannot map the file");
    file->bytes = (tc_span){(size_t)facts.st_size, data};
    return tc_pool_defer(pool, unmap, file);
}

static tc_status map_file(tc_pool *pool, const char *path, mapped_file **file) {
    TC_NEW(*file, pool, 1);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would hang */
    if (descriptor < 0) return system_failure("cannot open the file");
    const tc_status status = map_open_file(pool, descriptor, *file);
    close(descriptor);
    return status;
}

static tc_status list_file(tc_reader *reader, const char *path, tc_source_file file) {
    char resolved[PATH_MAX];
    TC_TRY(tc_keep_text(reader, realpath(path, resolved) ? resolved : path, &file.path));
    TC_PUSH(reader->pool, &reader->document->files, file);
    return TERCEL_OK;
}

static tc_status hand_over(mapped_file *file, tc_pool *pool) {
    mapped_file *kept = tc_pool_copy(pool, file, 1, sizeof *file);
    TC_TRY_MEMORY(kept);
    *file = (mapped_file){0};
    return tc_pool_defer(pool, unmap, kept);
}

tc_status tc_map_model(tc_reader *reader, const char *path) {
    mapped_file *file;
    TC_TRY(map_file(&reader->scratch, path, &file));
    reader->mapping = file->bytes;
    TC_TRY(list_file(reader, path, file->id));
    if (tc_is_archive(file->bytes)) return hand_over(file, reader->pool);
    const char *slash = strrchr(path, '/');
    reader->folder =
        slash ? tc_pool_text(&reader->scratch, path, (size_t)(slash - path) + 1) : "./";
    return reader->folder ? TERCEL_OK : TERCEL_ERROR_MEMORY;
}

void tc_drop_pages(const tc_reader *reader, tc_span part) {
    enum { WORTH_A_CALL = 64 * 1024 };
    const size_t start = (uintptr_t)part.data - (uintptr_t)reader->mapping.data;
    if (part.len < WORTH_A_CALL || start >= reader->mapping.len) return;
    const size_t slack = start % (size_t)sysconf(_SC_PAGESIZE);
    madvise(part.data - slack, part.len + slack, MADV_DONTNEED);
}

/* Before any file is looked for, so that a message cannot tell what exists elsewhere. */
static tc_status check_location(const char *location) {
    TC_REQUIRE(location[0] != '/', "it must be relative to the model's folder");
    for (const char *part = location; *part; part += strspn(part, "/")) {
        const size_t length = strcspn(part, "/");
        TC_REQUIRE(length != 2 || memcmp(part, "..", 2) != 0,
                   "'..' could lead outside the model's folder");
        part += length;
    }
    return TERCEL_OK;
}

/* Links are followed first, so that none can lead out. */
static tc_status resolve_inside_folder(tc_reader *reader, const char *location, char *resolved) {
    char folder[PATH_MAX];
    const char *path = tc_pool_format(&reader->scratch, "%s%s", reader->folder, location);
    TC_TRY_MEMORY(path);
    if (!realpath(reader->folder, folder) || !realpath(path, resolved))
        return system_failure("cannot open the file");
    const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    TC_REQUIRE(strncmp(resolved, folder, length) == 0 && resolved[length] == '/',
               "it lies outside the model's folder");
    return TERCEL_OK;
}

static tc_status map_from_folder(tc_reader *reader, const char *location, tc_span *bytes) {
    char path[PATH_MAX];
    mapped_file *file;
    TC_TRY(resolve_inside_folder(reader, location, path));
    TC_TRY(map_file(reader->pool, path, &file));
    TC_TRY(list_file(reader, path, file->id));
    *bytes = file->bytes;
    return TERCEL_OK;
}

static tc_status map_data_file(tc_reader *reader, const char *location, tc_span **file) {
    *file = tc_names_find(&reader->data_files, location);
    if (*file) return TERCEL_OK;
    TC_TRY(check_location(location));
    TC_NEW(*file, &reader->scratch, 1);
    TC_TRY((reader->archive ? tc_archive_entry : map_from_folder)(reader, location, *file));
    const char *key = tc_pool_text(&reader->scratch, location, strlen(location));
    TC_TRY_MEMORY(key);
    return tc_names_set(&reader->data_files, &reader->scratch, key, *file);
}

static const char *find_entry(const Onnx__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++) {
        const Onnx__Entry *entry = tensor->external_data[i];
        if (entry->key && strcmp(entry->key, key) == 0) return entry->value;
    }
    return NULL;
}

static tc_status read_size(const Onnx__Tensor *tensor, const char *key, size_t *size) {
    const char *text = find_entry(tensor, key);
    if (!text) return TERCEL_OK;
    char *end;
    errno = 0;
    *size = strtoull(text, &end, 10);
    TC_REQUIRE(*text >= '0' && *text <= '9' && !*end && errno == 0,
               "its external %s is '%s', which is not a size", key, text);
    return TERCEL_OK;
}

tc_status tc_map_external(tc_reader *reader, const Onnx__Tensor *tensor, size_t size,
                          tc_span *data) {
    const char *location = find_entry(tensor, "location");
    TC_REQUIRE(location && *location, "its external data has no location");
    TC_REQUIRE(reader->folder || reader->archive,
               "its data is in the file '%s', so the model must be loaded by path", location);
    size_t offset = 0, length = size;
    TC_TRY(read_size(tensor, "offset", &offset));
    TC_TRY(read_size(tensor, "length", &length));
    tc_span *file;
    TC_TRY_IN(map_data_file(reader, location, &file), "external data '%s'", location);
    TC_REQUIRE(offset <= file->len && length <= file->len - offset,
               "external data '%s' is truncated: it has %zu bytes, but %zu are needed from %zu on",
               location, file->len, length, offset);
    *data = (tc_span){length, length ? file->data + offset : NULL};
    return TERCEL_OK;
}
