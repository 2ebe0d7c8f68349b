/* Finding the model, and its external data. */
#include "parser/locations.h"
#include "parser/reader.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static tc_status open_and_list(tc_reader *reader, const char *path, const char *resolved,
                               tc_file **file) {
    TC_TRY(tc_open_file(&reader->scratch, path, file));
    tc_source_file listed = {.device = (*file)->facts.st_dev, .inode = (*file)->facts.st_ino};
    TC_TRY(tc_keep_text(reader, resolved, &listed.path));
    TC_PUSH(reader->pool, &reader->document->files, listed);
    return TERCEL_OK;
}

static tc_status map_if_asked(tc_reader *reader, tc_file *file) {
    return reader->settings->map_external_data ? tc_map_file(reader->pool, file) : TERCEL_OK;
}

static tc_status look_inside_archive(tc_reader *reader) {
    static const char signature[4] = {'P', 'K', 3, 4};
    char head[sizeof signature];
    if (reader->model.size < sizeof head) return TERCEL_OK;
    TC_TRY(tc_read_extent(tc_extent_part(reader->model, 0, sizeof head), head));
    if (memcmp(head, signature, sizeof head) != 0) return TERCEL_OK;
    return tc_open_archive(reader, reader->model, &reader->model);
}

tc_status tc_open_model_file(tc_reader *reader, const char *path) {
    char resolved[PATH_MAX];
    tc_file *file;
    /* A file that has no name, such as one from memfd_create(), does not resolve. */
    TC_TRY(open_and_list(reader, path, realpath(path, resolved) ? resolved : path, &file));
    reader->model_file = file;
    reader->model = tc_file_extent(file);
    TC_TRY(look_inside_archive(reader));
    if (reader->archive) return map_if_asked(reader, file);
    const char *slash = strrchr(path, '/');
    reader->folder =
        slash ? tc_pool_text(&reader->scratch, path, (size_t)(slash - path) + 1) : "./";
    return reader->folder ? TERCEL_OK : TERCEL_ERROR_MEMORY;
}

tc_status tc_open_model_memory(tc_reader *reader, const void *bytes, size_t size) {
    tc_memory_source *source;
    TC_NEW(source, &reader->scratch, 1);
    reader->model = tc_memory_extent(source, bytes, size);
    return look_inside_archive(reader);
}

static tc_status open_from_folder(tc_reader *reader, const char *location, tc_extent *data) {
    char resolved[PATH_MAX];
    TC_TRY(tc_resolve_location(reader->folder, reader->document->files.items[0].path, location,
                               resolved));
    const char *path = tc_pool_text(&reader->scratch, resolved, strlen(resolved));
    TC_TRY_MEMORY(path);
    tc_file *file;
    TC_TRY(open_and_list(reader, path, path, &file));
    *data = tc_file_extent(file);
    return map_if_asked(reader, file);
}

static tc_status ask_caller(tc_reader *reader, const char *location, tc_extent *data) {
    const tc_settings *settings = reader->settings;
    tercel_string bytes = {0};
    tc_memory_source *source;
    if (!settings->find_external_data(settings->external_data_user, location, &bytes))
        return TC_FAIL(TERCEL_ERROR_IO, "find_external_data does not have it");
    TC_NEW(source, &reader->scratch, 1);
    *data = tc_memory_extent(source, bytes.data, bytes.size);
    if (settings->map_external_data) source->source.mapping = source->bytes;
    return TERCEL_OK;
}

static bool reads_files(const tc_reader *reader) {
    return !reader->settings->find_external_data && !reader->archive;
}

static tc_status open_data(tc_reader *reader, const char *location, tc_extent *data) {
    if (reader->settings->find_external_data) return ask_caller(reader, location, data);
    TC_TRY(tc_check_location(location));
    return (reader->archive ? tc_archive_entry : open_from_folder)(reader, location, data);
}

static tc_status find_data_file(tc_reader *reader, const char *location, tc_extent **file) {
    *file = tc_names_find(&reader->data_files, location);
    if (*file) return TERCEL_OK;
    TC_NEW(*file, &reader->scratch, 1);
    TC_TRY(open_data(reader, location, *file));
    const char *key = tc_pool_text(&reader->scratch, location, strlen(location));
    TC_TRY_MEMORY(key);
    return tc_names_set(&reader->data_files, &reader->scratch, key, *file);
}

static tc_status check_data_file(const tc_file *file) {
    if (file) TC_TRY_IN(tc_check_unchanged(file), "external data '%s'", file->path);
    return TERCEL_OK;
}

tc_status tc_check_files(const tc_reader *reader) {
    if (reader->model_file) TC_TRY(tc_check_unchanged(reader->model_file));
    return check_data_file(reader->open_data_file);
}

static tc_status turn_to(tc_reader *reader, tc_file *file) {
    if (reader->open_data_file && reader->open_data_file != file) {
        TC_TRY(check_data_file(reader->open_data_file));
        tc_close_file(reader->open_data_file);
    }
    reader->open_data_file = file;
    return TERCEL_OK;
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

tc_status tc_find_external(tc_reader *reader, const Onnx__Tensor *tensor, size_t size,
                           tc_extent *data, const char **found) {
    const char *location = *found = find_entry(tensor, "location");
    TC_REQUIRE(location && *location, "its external data has no location");
    TC_REQUIRE(reader->folder || !reads_files(reader),
               "its data is in the file '%s', so the model must be loaded by path", location);
    size_t offset = 0, length = size;
    TC_TRY(read_size(tensor, "offset", &offset));
    TC_TRY(read_size(tensor, "length", &length));
    tc_extent *file;
    TC_TRY_IN(find_data_file(reader, location, &file), "external data '%s'", location);
    if (reads_files(reader)) TC_TRY(turn_to(reader, (tc_file *)file->source));
    TC_REQUIRE(tc_extent_holds(*file, offset, length),
               "external data '%s' is truncated: it has %zu bytes, but %zu are needed from %zu on",
               location, file->size, length, offset);
    *data = tc_extent_part(*file, offset, length);
    return TERCEL_OK;
}
