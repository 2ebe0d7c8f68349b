/* Reading whole files, and what paths lead to. */
#include "cli/base/file.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/base/claims.h"
#include "cli/base/text.h"

static tc_exit read_stream(FILE *stream, tc_bytes *bytes) {
    struct stat info;
    size_t capacity = fstat(fileno(stream), &info) == 0 ? (size_t)info.st_size + 4096 : 4096;
    for (;; capacity *= 2) {
        unsigned char *grown = realloc(bytes->data, capacity + 1);
        if (!grown) return TC_STOP(TC_EXIT_DEVICE, "out of memory");
        bytes->data = grown;
        bytes->size += fread(grown + bytes->size, 1, capacity - bytes->size, stream);
        grown[bytes->size] = 0;
        if (ferror(stream)) return TC_REFUSE("%s", strerror(errno));
        if (feof(stream)) return TC_EXIT_OK;
    }
}

tc_exit tc_read_file(const char *path, tc_bytes *bytes) {
    *bytes = (tc_bytes){0};
    TC_NEED(tc_claim_input(path));
    FILE *stream = fopen(path, "rb");
    if (!stream) return TC_REFUSE("cannot read %s: %s", path, strerror(errno));
    const tc_exit status = read_stream(stream, bytes);
    fclose(stream);
    if (status == TC_EXIT_OK) return status;
    free(bytes->data);
    *bytes = (tc_bytes){0};
    return TC_STOP(status, "cannot read %s: %s", path, tc_problem());
}

bool tc_bytes_start_with(tc_bytes bytes, const char *magic) {
    return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

bool tc_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool tc_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

char *tc_final_path(const char *path) {
    char *resolved = realpath(path, NULL);
    if (resolved) return resolved;
    char *for_folder = tc_text_copy(path), *for_name = tc_text_copy(path);
    char *folder = realpath(dirname(for_folder), NULL);
    resolved =
        folder ? tc_text("%s/%s", folder[1] ? folder : "", basename(for_name)) : tc_text_copy(path);
    free(folder);
    free(for_folder);
    free(for_name);
    return resolved;
}

char *tc_path_in(const char *folder, const char *name) {
    return tc_text("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}
