/* One private folder serves all the results that go to one folder, under their own names. */
#include "cli/base/drafts.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/base/claims.h"
#include "cli/base/file.h"
#include "cli/base/interrupt.h"
#include "cli/base/memory.h"
#include "cli/base/text.h"

static const char private_name[] = "/.tercel-XXXXXX";

typedef struct draft {
    char *name;  /* as the user gave it */
    char *final; /* without links */
    char *path;
    bool placed;
} draft;

/* Guards the folders against the thread that ends an interrupted command. Running out of memory
 * ends it from this one, hence recursive. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static tc_list folders;        /* of char * */
static tc_list result_folders; /* of char *: those that this command made, the outermost first */
static tc_list drafts;
static bool announced;

/* ---- Making ---- */

static size_t parent_length(const char *folder) {
    return strlen(folder) - strlen(private_name);
}

/* The private folder in the first `length` characters of `path`; NULL with errno set. */
static const char *private_folder(const char *path, size_t length) {
    for (size_t i = 0; i < folders.count; i++)
        if (parent_length(folders.items[i]) == length &&
            memcmp(folders.items[i], path, length) == 0)
            return folders.items[i];
    char *folder = tc_text("%.*s%s", (int)length, path, private_name);
    pthread_mutex_lock(&lock);
    tc_list_add(&folders, folder);
    const int error = mkdtemp(folder) ? 0 : errno;
    if (error) free(folders.items[--folders.count]);
    pthread_mutex_unlock(&lock);
    errno = error;
    return error ? NULL : folder;
}

/* Takes `final`. A folder that exists is filled from inside, as it may be mounted or in use. */
static tc_exit add_draft(const char *name, char *final, const char **path) {
    const char *last = strrchr(final, '/');
    const char *folder =
        last ? private_folder(final, tc_is_folder(final) ? strlen(final) : (size_t)(last - final))
             : NULL;
    if (!folder) {
        tc_set_problem("cannot write %s: %s", name, strerror(last ? errno : ENOENT));
        free(final);
        return TC_EXIT_BAD_INPUT;
    }
    draft *made = tc_zeroed(1, sizeof *made);
    *made =
        (draft){.name = tc_text_copy(name), .final = final, .path = tc_text("%s%s", folder, last)};
    tc_list_add(&drafts, made);
    *path = made->path;
    return TC_EXIT_OK;
}

tc_exit tc_draft_path(const char *path, const char **draft_path) {
    return add_draft(path, tc_final_path(path), draft_path);
}

tc_exit tc_make_result_folder(const char *path) {
    for (size_t end = 1; path[end - 1]; end++) {
        if (path[end] && path[end] != '/') continue;
        char *folder = tc_text("%.*s", (int)end, path);
        pthread_mutex_lock(&lock);
        const int error = mkdir(folder, 0777) == 0 ? 0 : errno;
        if (!error) tc_list_add(&result_folders, tc_text_copy(folder));
        pthread_mutex_unlock(&lock);
        const bool is_folder = tc_is_folder(folder);
        free(folder);
        if (!is_folder)
            return TC_REFUSE("cannot write to the folder %s: %s", path,
                             strerror(error == EEXIST ? ENOTDIR : error));
    }
    return TC_EXIT_OK;
}

tc_exit tc_draft_companion(const char *path, const char *suffix) {
    const draft *owner = NULL;
    for (size_t i = 0; i < drafts.count; i++)
        if (strcmp(((draft *)drafts.items[i])->name, path) == 0) owner = drafts.items[i];
    if (!owner) return TC_EXIT_OK;
    char *made = tc_text("%s%s", owner->path, suffix),
         *final = tc_text("%s%s", owner->final, suffix);
    tc_exit status = TC_EXIT_OK;
    if (tc_is_file(made)) {
        status = tc_claim_output(final);
        if (status == TC_EXIT_OK)
            status = add_draft(final, tc_text_copy(final), &(const char *){0});
    }
    if (status != TC_EXIT_OK) unlink(owner->path);
    free(made);
    free(final);
    return status;
}

tc_exit tc_new_file_open(const char *path, tc_new_file *file) {
    *file = (tc_new_file){.path = path};
    TC_NEED(tc_draft_path(path, &file->draft));
    file->stream = fopen(file->draft, "w+b");
    return file->stream ? TC_EXIT_OK : TC_REFUSE("cannot write %s: %s", path, strerror(errno));
}

tc_exit tc_new_file_close(tc_new_file *file, tc_exit status) {
    if (status == TC_EXIT_OK &&
        (fflush(file->stream) != 0 || ferror(file->stream) || fsync(fileno(file->stream)) != 0))
        status = TC_REFUSE("cannot write %s: %s", file->path, strerror(errno));
    fclose(file->stream);
    if (status != TC_EXIT_OK) unlink(file->draft);
    return status;
}

/* ---- Finishing ---- */

static bool move_members(const draft *d) {
    DIR *folder = opendir(d->path);
    bool moved = folder != NULL;
    for (const struct dirent *entry; moved && (entry = readdir(folder));) {
        char *to = tc_text("%s/%s", d->final, entry->d_name);
        moved =
            *entry->d_name == '.' || renameat(dirfd(folder), entry->d_name, dirfd(folder), to) == 0;
        free(to);
    }
    if (folder) closedir(folder);
    return moved;
}

static tc_exit put_in_place(draft *d) {
    struct stat old;
    if (access(d->path, F_OK) != 0) return TC_EXIT_OK;
    /* Some file systems have no permissions to set. */
    if (stat(d->final, &old) == 0 && S_ISREG(old.st_mode)) (void)chmod(d->path, old.st_mode & 0777);
    d->placed = tc_is_folder(d->final) && tc_is_folder(d->path) ? move_members(d)
                                                                : rename(d->path, d->final) == 0;
    return d->placed ? TC_EXIT_OK : TC_REFUSE("cannot write %s: %s", d->name, strerror(errno));
}

/* The latest first, so that a model's data is there before the model. */
static tc_exit put_all_in_place(void) {
    TC_NEED(tc_check_interrupt());
    TC_NEED(tc_check_claims());
    for (size_t i = drafts.count; i-- > 0;) TC_NEED(put_in_place(drafts.items[i]));
    return TC_EXIT_OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

/* Another thread may still be adding to a folder, until it is gone. */
static void remove_folders(void) {
    enum { OPEN_FOLDERS = 4, MOST_TRIES = 100 };
    for (size_t i = 0; i < folders.count; i++)
        for (int tries = 0; tries < MOST_TRIES && tc_is_folder(folders.items[i]); tries++)
            nftw(folders.items[i], remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    for (size_t i = result_folders.count; i-- > 0;) (void)rmdir(result_folders.items[i]);
}

/* The library's messages name the draft, which means nothing to the user. */
static void drop_folders_from_problem(void) {
    for (size_t i = 0; i < folders.count; i++) {
        const char *own = (char *)folders.items[i] + parent_length(folders.items[i]);
        for (const char *at; (at = strstr(tc_problem(), own));)
            tc_set_problem("%.*s%s", (int)(at - tc_problem()), tc_problem(), at + strlen(own));
    }
}

void tc_announce_drafts(void) {
    announced = true;
}

static void note_and_free(void *item) {
    draft *d = item;
    if (d->placed && announced) tc_note("wrote %s", d->name);
    free(d->name);
    free(d->final);
    free(d->path);
    free(d);
}

tc_exit tc_finish_drafts(tc_exit status) {
    pthread_mutex_lock(&lock);
    const tc_exit placing = put_all_in_place();
    remove_folders();
    drop_folders_from_problem();
    tc_list_clear(&folders, free);
    tc_list_clear(&result_folders, free);
    pthread_mutex_unlock(&lock);
    tc_list_clear(&drafts, note_and_free);
    return placing == TC_EXIT_OK ? status : placing;
}

void tc_abandon_drafts(void) {
    pthread_mutex_lock(&lock);
    remove_folders();
}
