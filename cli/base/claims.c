/* A file goes by its path without links, which it has before it exists, and by its inode. */
#include "cli/base/claims.h"

#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/base/file.h"
#include "cli/base/memory.h"
#include "cli/base/text.h"

enum { BY_PATH, BY_INODE, KEYS };

/* Hash tables from a file's keys to the name that it was claimed under. */
static json_t *inputs, *outputs;
static char *first_clash;

static void make_keys(const char *path, char *keys[KEYS]) {
    struct stat info;
    keys[BY_PATH] = tc_final_path(path);
    keys[BY_INODE] = stat(path, &info) == 0
                         ? tc_text("%jx:%jx", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino)
                         : tc_text_copy(keys[BY_PATH]);
}

static const char *find(const json_t *table, char *const keys[KEYS]) {
    const json_t *found = json_object_get(table, keys[BY_PATH]);
    return json_string_value(found ? found : json_object_get(table, keys[BY_INODE]));
}

static void add(json_t **table, char *const keys[KEYS], const char *path) {
    if (!*table) *table = tc_or_exit(json_object());
    for (int i = 0; i < KEYS; i++)
        if (json_object_set_new_nocheck(*table, keys[i], json_string_nocheck(path)) != 0)
            tc_or_exit(NULL);
}

static tc_exit refuse_clash(const char *output, const char *reason) {
    tc_set_problem("will not write over %s, which %s", output, reason);
    if (!first_clash) first_clash = tc_text_copy(tc_problem());
    return TC_EXIT_BAD_INPUT;
}

static tc_exit claim(const char *path, bool as_output) {
    char *keys[KEYS];
    make_keys(path, keys);
    const char *output = find(outputs, keys);
    tc_exit status = TC_EXIT_OK;
    if (as_output && output)
        status = refuse_clash(path, "another of this command's results goes to");
    else if (as_output ? find(inputs, keys) : output)
        status = refuse_clash(as_output ? path : output, "this command reads");
    else
        add(as_output ? &outputs : &inputs, keys, path);
    /* A reader that leaves, as `head` does, must not cost the user a file. */
    if (as_output) signal(SIGPIPE, SIG_IGN);
    for (int i = 0; i < KEYS; i++) free(keys[i]);
    return status;
}

tc_exit tc_claim_input(const char *path) {
    return path ? claim(path, false) : TC_EXIT_OK;
}

/* 0, or why nothing can be made beside `path`. */
static int parent_error(const char *path) {
    char *final = tc_final_path(path);
    const int error = access(dirname(final), W_OK | X_OK) == 0 ? 0 : errno;
    free(final);
    return error;
}

tc_exit tc_claim_output(const char *path) {
    if (!path) return TC_EXIT_OK;
    if (path[strlen(path) - 1] == '/' || (access(path, F_OK) == 0 && !tc_is_file(path)))
        return TC_REFUSE("cannot write %s: it is not an ordinary file", path);
    TC_NEED(claim(path, true));
    const int error = parent_error(path);
    return error ? TC_REFUSE("cannot write %s: %s", path, strerror(error)) : TC_EXIT_OK;
}

/* 0, or why a case cannot go there. */
static int case_folder_error(const char *path) {
    enum { DOT_ENTRIES = 2 };
    DIR *folder = opendir(path);
    if (!folder) return errno == ENOENT ? parent_error(path) : errno;
    int entries = 0;
    while (entries <= DOT_ENTRIES && readdir(folder)) entries++;
    closedir(folder);
    if (entries > DOT_ENTRIES) return ENOTEMPTY;
    return access(path, W_OK | X_OK) == 0 ? 0 : errno;
}

tc_exit tc_claim_case_folder(const char *path) {
    static const char *const members[] = {"", "/model.onnx", "/model.onnx.data"};
    if (!path) return TC_EXIT_OK;
    const int error = case_folder_error(path);
    tc_exit status =
        error ? TC_REFUSE("cannot write a case to %s: %s", path, strerror(error)) : TC_EXIT_OK;
    for (size_t i = 0; i < TC_LENGTH(members) && status == TC_EXIT_OK; i++) {
        char *member = tc_text("%s%s", path, members[i]);
        status = claim(member, true);
        free(member);
    }
    return status;
}

tc_exit tc_check_claims(void) {
    return first_clash ? TC_REFUSE("%s", first_clash) : TC_EXIT_OK;
}
