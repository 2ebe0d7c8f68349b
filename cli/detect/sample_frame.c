/* Reads or invents one frame. */
#include "cli/detect/sample_frame.h"

#include <stdlib.h>

#include "cli/base/claims.h"
#include "cli/base/limits.h"
#include "cli/base/memory.h"

enum { WIDTH = 1920, HEIGHT = 1080, BYTES = 3 * WIDTH * HEIGHT };

static tercel_frame random_frame(void) {
    unsigned short seed[3] = {0};
    uint8_t *pixels = tc_zeroed(BYTES, 1);
    for (size_t i = 0; i < BYTES; i++) pixels[i] = (uint8_t)(256 * erand48(seed));
    return (tercel_frame){TERCEL_INIT(tercel_frame), .width = WIDTH, .height = HEIGHT,
                          .data = pixels};
}

tc_exit tc_sample_frame_open(const char *path, tc_sample_frame *sample) {
    *sample = (tc_sample_frame){0};
    if (!path) {
        sample->frame = random_frame();
        return TC_EXIT_OK;
    }
    const tercel_limits limits = {TERCEL_INIT(tercel_limits),
                                  .image_pixels = tc_command_limits.image_pixels};
    tercel_source *source = NULL;
    TC_NEED(tc_from_library(tercel_source_open(path, &limits, &source)));
    const tc_exit status = tc_from_library(tercel_source_next(source, &sample->read));
    tercel_source_free(source);
    TC_NEED(status);
    if (!sample->read) return TC_REFUSE("%s: it has no frame", path);
    sample->frame = sample->read->frame;
    return tc_claim_input(sample->read->path);
}

void tc_sample_frame_close(tc_sample_frame *sample) {
    if (!sample->read) free((void *)sample->frame.data);
    tercel_source_frame_free(sample->read);
}
