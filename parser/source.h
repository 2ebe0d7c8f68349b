/* Where the parser's bytes come from: memory, a file, or an entry of an archive. Files are read
 * rather than mapped, so that whoever writes into one cannot reach a model that is loaded. */
#pragma once

#include "engine/base/memory.h"

#include <sys/stat.h>

typedef struct tc_source {
    tc_status (*read)(struct tc_source *source, size_t offset, size_t size, void *target);
    /* All of it, for as long as the document lasts, if the caller has asked for mapping. */
    const uint8_t *mapping;
} tc_source;

/* A range of bytes in a source. */
typedef struct tc_extent {
    tc_source *source;
    size_t offset, size;
} tc_extent;

/* The caller has checked that the part lies inside. */
static inline tc_extent tc_extent_part(tc_extent whole, size_t offset, size_t size) {
    return (tc_extent){.source = whole.source, .offset = whole.offset + offset, .size = size};
}

static inline bool tc_extent_holds(tc_extent whole, size_t offset, size_t size) {
    return offset <= whole.size && size <= whole.size - offset;
}

tc_status tc_read_extent(tc_extent extent, void *target);

/* Where the bytes are mapped, or NULL. */
const void *tc_mapped_extent(tc_extent extent);

typedef struct tc_memory_source {
    tc_source source;
    const uint8_t *bytes;
} tc_memory_source;

/* Sets `source` up, which must outlive the extent. */
tc_extent tc_memory_extent(tc_memory_source *source, const void *bytes, size_t size);

typedef struct tc_file {
    tc_source source;
    const char *path;
    int descriptor; /* negative while it is closed */
    struct stat facts;
} tc_file;

/* The file is closed with `pool` at the latest. It keeps `path`, not a copy. */
tc_status tc_open_file(tc_pool *pool, const char *path, tc_file **file);
/* Fails if an open file is not as it was when it was first opened. What was read from it can be
 * trusted only after this. */
tc_status tc_check_unchanged(const tc_file *file);
/* Gives up the descriptor, until the next read. */
void tc_close_file(tc_file *file);
/* Maps an open file until `pool` is freed. */
tc_status tc_map_file(tc_pool *pool, tc_file *file);

static inline tc_extent tc_file_extent(tc_file *file) {
    return (tc_extent){.source = &file->source, .size = (size_t)file->facts.st_size};
}

/* Fails with "`what`: " and the reason in errno. */
tc_status tc_system_failure(const char *what);
