/* Where `run --draw` puts each photo: in one file, in numbered ones, or in a folder. */
#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/drafts.h"
#include "cli/base/text.h"
#include "cli/detect/draw.h"
#include "cli/run/state.h"
#include "vision/sources/source.h"

static bool ends_in_slash(const char *path) {
    return path[strlen(path) - 1] == '/';
}

/* A new name with no extension is a picture's, unless the photos come from a folder too. */
static bool draws_in_folder(const tc_run_settings *s) {
    return tc_is_folder(s->draw) || ends_in_slash(s->draw) ||
           (s->reads_folder && !tc_has_extension(s->draw, TC_PICTURE_NAMES " " TC_VIDEO_NAMES));
}

tc_exit tc_claim_drawings(tc_run_state *run) {
    const char *path = run->settings->draw;
    run->draws_in_folder = path && draws_in_folder(run->settings);
    return run->draws_in_folder ? tc_make_result_folder(path) : tc_claim_output(path);
}

/* With several photos, out.png becomes out-0.png, out-1.png and so on. */
static char *numbered_path(const char *path, size_t number) {
    const char *dot = strrchr(path, '.');
    if (!dot || strchr(dot, '/')) dot = path + strlen(path);
    return tc_text("%.*s-%zu%s", (int)(dot - path), path, number, dot);
}

static char *path_in_folder(tc_run_state *run, const tc_photo *photo, bool serves_every_run) {
    const tc_list alone = {.items = (void *[]){(void *)photo->path}, .count = 1};
    const char *folder = run->settings->draw;
    if (!run->drawing_names.taken)
        run->drawing_names =
            tc_name_drawings(serves_every_run ? &alone : &run->settings->inputs.files);
    const char *name = run->drawing_names.names.items[serves_every_run ? 0 : photo->file];
    char *path = tc_path_in(folder, name);
    if (!serves_every_run || !tc_has_several_runs(run)) return path;
    char *numbered = numbered_path(path, run->run_count);
    free(path);
    return numbered;
}

/* NULL for the path of --draw itself. A photo that cannot be read leaves its number unused. */
static char *own_path(tc_run_state *run, const tc_photo *photo) {
    const bool serves_every_run = tc_feed_photos(&run->feed)->is_constant;
    if (run->draws_in_folder) return path_in_folder(run, photo, serves_every_run);
    const bool several =
        tc_has_several_runs(run) || tc_photo_of_item(&run->feed, 1) || json_array_size(run->errors);
    const size_t number = serves_every_run ? run->run_count : photo->file;
    return several ? numbered_path(run->settings->draw, number) : NULL;
}

tc_exit tc_draw_photo(tc_run_state *run, const tc_photo *photo, const tc_detections *detections) {
    char *path = own_path(run, photo);
    tc_exit status = tc_claim_output(path);
    if (status == TC_EXIT_OK)
        status = tc_draw_detections(&photo->picture, detections, &run->labels, run->settings->font,
                                    path ? path : run->settings->draw);
    free(path);
    return status;
}
