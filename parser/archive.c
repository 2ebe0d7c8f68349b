/* A model in a zip archive with its external data, as tf2onnx writes large ones. Nothing is ever
 * extracted to disk. libzip uses the system's allocator for its own bookkeeping. */
#include "parser/reader.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <zip.h>

/* An entry that libzip is reading. It compares the checksum at the end. */
typedef struct entry {
    tc_source source;
    struct tc_archive *archive;
    zip_stat_t facts;
    zip_file_t *stream; /* NULL before the first read, and after the end */
    size_t position;
    uint8_t *unpacked; /* all of it, once a read has had to go back */
} entry;

typedef struct tc_archive {
    tc_pool *pool;
    zip_t *handle;
    zip_error_t error; /* from opening it */
    tc_extent bytes;
    size_t position;
    tc_status read_status; /* of `bytes` */
    uint8_t probe;
    size_t probed;      /* where in `bytes` the last read into `probe` ended */
    const char *folder; /* of the model, inside the archive */
    TC_LIST(entry *) entries;
} tc_archive;

static zip_int64_t serve_read(tc_archive *a, void *target, size_t size) {
    size = TC_MIN(size, a->bytes.size - a->position);
    if (a->read_status == TERCEL_OK)
        a->read_status = tc_read_extent(tc_extent_part(a->bytes, a->position, size), target);
    if (a->read_status != TERCEL_OK) return -1;
    a->position += size;
    if (target == &a->probe) a->probed = a->position;
    return (zip_int64_t)size;
}

static zip_int64_t serve_seek(tc_archive *a, const zip_source_args_seek_t *seek) {
    const size_t origin = seek->whence == SEEK_SET   ? 0
                          : seek->whence == SEEK_CUR ? a->position
                                                     : a->bytes.size;
    const size_t position = origin + (size_t)seek->offset;
    if (position > a->bytes.size) return -1;
    a->position = position;
    return 0;
}

/* libzip reads the archive through this. */
static zip_int64_t serve(void *archive, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    tc_archive *a = archive;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_OPEN: return (zip_int64_t)(a->position = 0);
    case ZIP_SOURCE_READ: return serve_read(a, data, size);
    case ZIP_SOURCE_SEEK: return serve_seek(a, data);
    case ZIP_SOURCE_TELL: return (zip_int64_t)a->position;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = a->bytes.size;
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        memcpy(data, (int[]){ZIP_ER_INVAL, 0}, 2 * sizeof(int));
        return 2 * sizeof(int);
    default: return 0;
    }
}

static tc_status failure(const tc_archive *a, zip_error_t *error) {
    if (a->read_status != TERCEL_OK) return a->read_status;
    return TC_FAIL(error->zip_err == ZIP_ER_MEMORY ? TERCEL_ERROR_MEMORY : TERCEL_ERROR_INVALID,
                   "the zip archive is truncated, damaged or encrypted (%s)",
                   zip_error_strerror(error));
}

static void close_archive(void *archive) {
    tc_archive *a = archive;
    for (size_t i = 0; i < a->entries.count; i++)
        if (a->entries.items[i]->stream) zip_fclose(a->entries.items[i]->stream);
    if (a->handle) zip_discard(a->handle);
    zip_error_fini(&a->error);
}

static tc_status open_archive(tc_archive *a) {
    TC_TRY(tc_pool_defer(a->pool, close_archive, a));
    zip_source_t *source = zip_source_function_create(serve, a, &a->error);
    if (source) a->handle = zip_open_from_source(source, ZIP_RDONLY, &a->error);
    if (a->handle) return TERCEL_OK;
    zip_source_free(source);
    return failure(a, &a->error);
}

static tc_status read_on(entry *e, size_t size, uint8_t *target) {
    enum { PIECE = 1 << 24 };
    tc_archive *a = e->archive;
    if (!e->stream) e->stream = zip_fopen_index(a->handle, e->facts.index, 0);
    if (!e->stream) return failure(a, zip_get_error(a->handle));
    zip_int64_t count = 1;
    const size_t end = e->position + size;
    while (count > 0 && e->position < end) {
        count = zip_fread(e->stream, target, TC_MIN(end - e->position, PIECE));
        if (count > 0) e->position += (size_t)count, target += count;
    }
    /* The checksum is compared on reading past the end. */
    const bool at_end = e->position == e->facts.size;
    if (count > 0 && at_end) count = zip_fread(e->stream, &(uint8_t){0}, 1);
    if (count < 0) return failure(a, zip_file_get_error(e->stream));
    TC_REQUIRE(e->position == end && (count == 0) == at_end,
               "the zip archive is damaged: an entry is not of its stated size");
    if (at_end) zip_fclose(e->stream), e->stream = NULL;
    return TERCEL_OK;
}

static tc_status skip_to(entry *e, size_t position) {
    uint8_t skipped[16 * 1024];
    while (e->position < position)
        TC_TRY(read_on(e, TC_MIN(position - e->position, sizeof skipped), skipped));
    return TERCEL_OK;
}

static tc_status unpack(entry *e) {
    if (e->stream) zip_fclose(e->stream);
    e->stream = NULL;
    e->position = 0;
    TC_TRY_MEMORY(e->unpacked = tc_pool_uninitialized(e->archive->pool, e->facts.size, 1));
    return read_on(e, e->facts.size, e->unpacked);
}

/* Tensors usually come in the order of their data, which then goes straight to its place. */
static tc_status read_compressed(tc_source *source, size_t offset, size_t size, void *target) {
    entry *e = (entry *)source;
    if (!e->unpacked && offset >= e->position) {
        TC_TRY(skip_to(e, offset));
        return read_on(e, size, target);
    }
    if (!e->unpacked) TC_TRY(unpack(e));
    memcpy(target, e->unpacked + offset, size);
    return TERCEL_OK;
}

static bool is_stored(const zip_stat_t *facts) {
    return facts->comp_method == ZIP_CM_STORE && facts->encryption_method == ZIP_EM_NONE &&
           facts->comp_size == facts->size && facts->size > 0;
}

/* A stored entry can be mapped only if we know where it lies. libzip has no call for that, but
 * reading the entry's first byte shows it. Should that read not come straight to us, the entry is
 * read as if it were compressed. */
static tc_status check_and_locate(entry *e, tc_extent *data) {
    tc_archive *a = e->archive;
    a->probed = 0;
    TC_TRY(read_on(e, 1, &a->probe));
    TC_TRY(skip_to(e, e->facts.size));
    if (a->probed && tc_extent_holds(a->bytes, a->probed - 1, e->facts.size))
        *data = tc_extent_part(a->bytes, a->probed - 1, e->facts.size);
    return TERCEL_OK;
}

/* `limit` bounds what a compressed entry unpacks to. */
static tc_status open_entry(tc_archive *a, const char *name, size_t limit, tc_extent *data) {
    const zip_int64_t index = zip_name_locate(a->handle, name, 0);
    TC_REQUIRE(index >= 0, "the zip archive has no such entry");
    entry *e;
    TC_NEW(e, a->pool, 1);
    *e = (entry){.source.read = read_compressed, .archive = a};
    TC_PUSH(a->pool, &a->entries, e);
    if (zip_stat_index(a->handle, (zip_uint64_t)index, 0, &e->facts) != 0)
        return failure(a, zip_get_error(a->handle));
    *data = (tc_extent){.source = &e->source, .size = e->facts.size};
    if (is_stored(&e->facts)) return check_and_locate(e, data);
    if (data->size <= limit) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_LIMIT, "it unpacks to %zu bytes, and the limit is %zu", data->size,
                   limit);
}

/* tf2onnx's own name, or else the only .onnx file. macOS adds hidden ones. */
static tc_status find_model(const tc_archive *a, const char **name) {
    *name = "__MODEL_PROTO.onnx";
    if (zip_name_locate(a->handle, *name, 0) >= 0) return TERCEL_OK;
    size_t count = 0;
    for (zip_int64_t i = 0; i < zip_get_num_entries(a->handle, 0); i++) {
        const char *other = zip_get_name(a->handle, (zip_uint64_t)i, 0);
        if (!other || fnmatch("*.onnx", other, FNM_CASEFOLD) != 0 || strstr(other, "/._")) continue;
        *name = other;
        count++;
    }
    TC_REQUIRE(count > 0, "not an ONNX model: it is a zip archive with no .onnx file, such as a "
                          "PyTorch or Keras checkpoint; export it to ONNX");
    TC_REQUIRE(count == 1, "the zip archive holds %zu .onnx files; unpack it and pick one", count);
    return TERCEL_OK;
}

tc_status tc_open_archive(tc_reader *reader, tc_extent archive, tc_extent *model) {
    TC_NEW(reader->archive, &reader->scratch, 1);
    tc_archive *a = reader->archive;
    *a = (tc_archive){.pool = &reader->scratch, .bytes = archive};
    TC_TRY(open_archive(a));
    const char *name;
    TC_TRY(find_model(a, &name));
    const char *slash = strrchr(name, '/');
    TC_TRY_MEMORY(a->folder = tc_pool_text(a->pool, name, slash ? (size_t)(slash - name) + 1 : 0));
    const size_t limit = TC_MIN(reader->settings->limits->tensor_bytes, TC_LARGEST_MESSAGE);
    TC_TRY_IN(open_entry(a, name, limit, model), "entry '%s'", name);
    /* The parser goes back and forth in the model. */
    if (model->source != archive.source && model->size)
        TC_TRY_IN(unpack((entry *)model->source), "entry '%s'", name);
    return TERCEL_OK;
}

tc_status tc_archive_entry(tc_reader *reader, const char *location, tc_extent *data) {
    tc_archive *a = reader->archive;
    while (strncmp(location, "./", 2) == 0) location += 2;
    const char *name = tc_pool_join(a->pool, a->folder, location);
    TC_TRY_MEMORY(name);
    return open_entry(a, name, reader->settings->limits->tensor_bytes, data);
}

tc_status tc_finish_archive(const tc_reader *reader) {
    for (size_t i = 0; reader->archive && i < reader->archive->entries.count; i++) {
        entry *e = reader->archive->entries.items[i];
        if (e->stream) TC_TRY_IN(skip_to(e, e->facts.size), "entry '%s'", e->facts.name);
    }
    return TERCEL_OK;
}
