/* Walks a folder, and tells pictures and videos from what people keep beside them. */
#include "vision/sources/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vision/sources/source.h"

tercel_status tc_path_list_add(tc_path_list *list, const char *path) {
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 1;
        char **grown = reallocarray(list->items, capacity, sizeof *grown);
        if (!grown) return TC_VISION_NO_MEMORY();
        list->items = grown;
        list->capacity = capacity;
    }
    if (!(list->items[list->count] = strdup(path))) return TC_VISION_NO_MEMORY();
    list->count++;
    return TERCEL_OK;
}

void tc_path_list_free(tc_path_list *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
}

bool tc_has_extension(const char *path, const char *extensions) {
    const char *dot = strrchr(path, '.');
    while (dot && *extensions) {
        const size_t length = strcspn(extensions, " ");
        if (strlen(dot) == length && strncasecmp(dot, extensions, length) == 0) return true;
        extensions += length + (extensions[length] == ' ');
    }
    return false;
}

/* The usual containers, which can be told without loading FFmpeg. */
static bool starts_as_video(const uint8_t *head, size_t size) {
    enum { TS_PACKET_BYTES = 188, TS_SYNC = 0x47 };
    static const tc_signature signatures[] = {
        {TC_SIGNATURE("....ftypiso")},      {TC_SIGNATURE("....ftypmp4")},
        {TC_SIGNATURE("....ftypqt")},       {TC_SIGNATURE("RIFF....AVI ")},
        {TC_SIGNATURE("\x1a\x45\xdf\xa3")},
    };
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++)
        if (tc_has_signature(head, size, signatures[i])) return true;
    return size > TS_PACKET_BYTES && head[0] == TS_SYNC && head[TS_PACKET_BYTES] == TS_SYNC &&
           memchr(head, 0, size);
}

static bool starts_as_media(const char *path) {
    uint8_t head[256];
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const ssize_t size = read(file, head, sizeof head);
    close(file);
    return size > 0 &&
           (tc_starts_as_picture(head, (size_t)size) || starts_as_video(head, (size_t)size));
}

static bool is_listed(const FTSENT *entry) {
    const bool is_named = tc_has_extension(entry->fts_name, TC_PICTURE_NAMES " " TC_VIDEO_NAMES);
    switch (entry->fts_info) {
    case FTS_F:
        return is_named || (!tc_has_extension(entry->fts_name, ".m4a .mka") &&
                            starts_as_media(entry->fts_path));
    case FTS_NS:
    case FTS_SLNONE: return is_named;
    case FTS_DNR:
    case FTS_ERR: return true;
    default: return false;
    }
}

static int in_natural_order(const FTSENT **a, const FTSENT **b) {
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static tercel_status list_entries(FTS *walk, tc_path_list *list) {
    for (;;) {
        errno = 0;
        FTSENT *entry = fts_read(walk);
        if (!entry)
            return errno ? TC_VISION_FAIL(TERCEL_ERROR_IO, "%s", strerror(errno)) : TERCEL_OK;
        if (entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if (is_listed(entry))
            TC_VISION_TRY(tc_path_list_add(list, entry->fts_path));
    }
}

/* Links are followed, except those that lead back up. */
tercel_status tc_list_folder(const char *path, tc_path_list *list) {
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, in_natural_order);
    if (!walk) return TC_VISION_FAIL(TERCEL_ERROR_IO, "%s", strerror(errno));
    const tercel_status status = list_entries(walk, list);
    fts_close(walk);
    if (status != TERCEL_OK || list->count) return status;
    return TC_VISION_FAIL(TERCEL_ERROR_INVALID, "the folder has no pictures or videos");
}
