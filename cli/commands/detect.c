/* tercel detect: finds objects in pictures, folders and videos. */
#include <stdlib.h>
#include <string.h>

#include "bench/tool/timing.h"
#include "cli/base/claims.h"
#include "cli/base/drafts.h"
#include "cli/base/text.h"
#include "cli/commands/commands.h"
#include "cli/detect/coco_results.h"
#include "cli/detect/drawings.h"
#include "cli/detect/pipeline.h"
#include "cli/model/detector.h"

typedef struct detect_settings {
    tc_engine_settings engine;
    tc_detector_settings detector;
    const char *draw;
    const char *font;
    const char *coco;
    bool json;
} detect_settings;

#define FIELD(name) offsetof(detect_settings, name)

static const tc_flag detect_flags[] = {
    {"draw", "PATH", tc_flag_text, FIELD(draw),
     "save the drawn detections as a picture, as a video, or in a folder"},
    {"font", "FILE.ttf", tc_flag_text, FIELD(font), "for drawn labels (default: DejaVu Sans)"},
    {"coco", "FILE.json", tc_flag_text, FIELD(coco),
     "save the detections in COCO's results format"},
    {"json", NULL, tc_flag_switch, FIELD(json), "print a line of JSON for each picture or frame"},
    {0},
};

typedef struct detect_job {
    const detect_settings *settings;
    tc_list files;
    tercel_detector *detector;
    tc_list labels; /* the detector's texts */
    tc_drawings *drawings;
    tc_coco_results *coco;
    size_t frames, failures;
} detect_job;

static void report_failure(detect_job *job, const tc_outcome_of_frame *outcome) {
    job->failures++;
    if (job->settings->json)
        tc_json_finish_line(json_pack("{so so}", "file", tc_json_text(outcome->path), "error",
                                      tc_json_text(outcome->error)));
    tc_note("%s", outcome->error);
}

static tc_exit report_findings(const detect_job *job, const tc_findings *findings) {
    json_t *line = NULL;
    tc_exit status =
        job->settings->json || job->coco ? tc_findings_to_json(findings, &line) : TC_EXIT_OK;
    if (status == TC_EXIT_OK && job->coco) tc_coco_results_add(job->coco, findings->frame, line);
    if (status == TC_EXIT_OK && job->settings->json) tc_json_finish_line(json_incref(line));
    if (status == TC_EXIT_OK && !job->settings->json) tc_print_findings(findings);
    json_decref(line);
    fflush(stdout);
    return status;
}

static tc_exit take_outcome(void *user, const tc_outcome_of_frame *outcome) {
    detect_job *job = user;
    if (outcome->error) {
        report_failure(job, outcome);
        return TC_EXIT_OK;
    }
    job->frames++;
    const tc_findings findings = tc_findings_of(outcome->frame, outcome->result, &job->labels);
    tc_exit status = report_findings(job, &findings);
    if (status == TC_EXIT_OK && job->drawings)
        status = tc_drawings_add(job->drawings, outcome->file, &findings);
    free(findings.detections.items);
    return status;
}

static tc_exit list_files(const tc_list *sources, tc_list *files) {
    size_t pipes = 0;
    for (size_t i = 0; i < sources->count; i++) {
        pipes += strcmp(sources->items[i], "-") == 0;
        TC_NEED(tc_list_source(sources->items[i], files));
    }
    if (pipes > 1) return TC_REFUSE("standard input can be read only once");
    if (files->count) return TC_EXIT_OK;
    return TC_REFUSE("after the model, name a picture, a folder, a video, or - for standard input");
}

/* Whatever can be refused is refused before the work. */
static tc_exit get_ready(detect_job *job, const char *model, const tc_list *sources) {
    const detect_settings *s = job->settings;
    TC_NEED(list_files(sources, &job->files));
    if (s->draw) TC_NEED(tc_drawings_open(s->draw, s->font, &job->files, &job->drawings));
    if (!s->draw || !tc_is_folder(s->draw)) tc_announce_drafts(); /* a folder may get thousands */
    TC_NEED(tc_claim_output(s->coco));
    TC_NEED(tc_load_detector(model, &s->engine, &s->detector, &job->detector));
    const tercel_detector_info *info = tercel_detector_describe(job->detector);
    for (size_t i = 0; i < info->label_count; i++)
        tc_list_add(&job->labels, (void *)info->labels[i]);
    return s->coco ? tc_coco_results_open(s->coco, &job->labels, &job->coco) : TC_EXIT_OK;
}

static tc_exit detect_all(detect_job *job) {
    const double start_ms = tc_now_ms();
    TC_NEED(tc_detect_files(job->detector, &job->files, take_outcome, job));
    if (job->frames > 1)
        tc_note("%s in %.1f s", tc_counted(job->frames, "frame").text,
                (tc_now_ms() - start_ms) / 1e3);
    if (!job->failures) return TC_EXIT_OK;
    return TC_REFUSE("%s, and results for %s", tc_counted(job->failures, "failure").text,
                     tc_counted(job->frames, "frame").text);
}

static tc_exit detect_in(const detect_settings *settings, const char *model,
                         const tc_list *sources) {
    detect_job job = {.settings = settings};
    tc_exit status = get_ready(&job, model, sources);
    if (status == TC_EXIT_OK) status = detect_all(&job);
    status = tc_drawings_close(job.drawings, status);
    status = tc_coco_results_close(job.coco, status);
    tc_list_clear(&job.labels, NULL);
    tc_list_clear(&job.files, free);
    tercel_detector_free(job.detector);
    return status;
}

static tc_exit detect_main(char **arguments) {
    detect_settings settings = {0};
    const tc_flag_group groups[] = {{"Options", detect_flags, &settings},
                                    {"Detector", tc_detector_flags, &settings.detector},
                                    {"Engine", tc_engine_flags, &settings.engine},
                                    {0}};
    tc_list operands = {0};
    tc_exit status = tc_parse_flags(&tc_detect_command, groups, arguments, &operands);
    if (status == TC_EXIT_OK) {
        const char *model = tc_list_take_first(&operands);
        status = detect_in(&settings, model, &operands);
    }
    tc_list_clear(&operands, NULL);
    return status;
}

const tc_command tc_detect_command = {
    .name = "detect",
    .operands = "MODEL SOURCE...",
    .summary = "Find objects in pictures, folders, videos or standard input",
    .examples = "  tercel detect yolo11n.onnx photo.jpg --draw out.jpg\n"
                "  tercel detect yolo11n.onnx photos/ --draw drawn/ --coco results.json\n"
                "  tercel detect yolox.onnx street.mp4 --preset yolox --draw out.mp4\n"
                "  ffmpeg -i /dev/video0 -f mjpeg - | tercel detect yolo11n.onnx - --json\n",
    .main = detect_main,
};
