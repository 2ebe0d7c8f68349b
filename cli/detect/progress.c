/* Paces the lines of progress. */
#include "cli/detect/progress.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/tool/timing.h"
#include "cli/base/text.h"
#include "vision/sources/source.h"

enum { FIRST_MS = 500, TERMINAL_MS = 100, LONGEST_MS = 30000 };

tc_progress tc_progress_start(const tc_list *files) {
    const double now = tc_now_ms();
    return (tc_progress){
        .files = files, .start_ms = now, .due_ms = now + FIRST_MS, .interval_ms = FIRST_MS};
}

void tc_progress_count(tc_progress *p, size_t file, const tercel_source_frame *frame) {
    const tc_source_frame *whole = tc_source_frame_of(frame);
    const double now = tc_now_ms();
    p->frames++;
    if (now < p->due_ms || (p->files->count == 1 && !whole->is_numbered)) return;
    p->interval_ms = isatty(STDERR_FILENO) ? TERMINAL_MS : fmin(2 * p->interval_ms, LONGEST_MS);
    p->due_ms = now + p->interval_ms;
    char *subject = tc_text_copy(frame->path);
    if (whole->is_numbered) tc_text_join(&subject, ", ", "frame %zu", frame->index + 1);
    if (whole->traits.frame_count > frame->index)
        tc_text_join(&subject, " ", "of %zu", whole->traits.frame_count);
    tc_text_join(&subject, ", ", "%.1f frames/s", 1e3 * (double)p->frames / (now - p->start_ms));
    tc_show_progress(file + 1, p->files->count, subject);
    free(subject);
}
