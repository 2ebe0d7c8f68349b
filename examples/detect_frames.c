/* Detects objects in a picture, a folder or a video:
 *     detect_frames demo/detector.onnx demo/scene.png */
#include <stdio.h>
#include <stdlib.h>
#include <tercel/vision.h>

static void require(tercel_status status) {
    if (status == TERCEL_OK) return;
    fprintf(stderr, "detect_frames: %s\n", tercel_last_error());
    exit(EXIT_FAILURE);
}

/* The frame could as well be a camera's, in RGB, BGR or NV12, on the host or on the GPU. */
static void print_detections(tercel_detector *detector, const tercel_frame *frame) {
    const tercel_detections *result;
    require(tercel_detect(detector, frame, &result));
    for (size_t i = 0; i < result->count; i++) {
        const float *box = &result->boxes[4 * i];
        printf("class %d, score %.2f, box %.0f %.0f %.0f %.0f\n", result->classes[i],
               result->scores[i], box[0], box[1], box[2], box[3]);
    }
    tercel_detections_free(result);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: detect_frames MODEL.onnx SOURCE\n", stderr);
        return EXIT_FAILURE;
    }
    tercel_detector *detector;
    tercel_source *source;
    require(tercel_detector_load(argv[1], NULL, NULL, &detector));
    require(tercel_source_open(argv[2], NULL, &source));
    for (;;) {
        const tercel_source_frame *next;
        require(tercel_source_next(source, &next));
        if (!next) break;
        print_detections(detector, &next->frame);
        tercel_source_frame_free(next);
    }
    tercel_source_free(source);
    tercel_detector_free(detector);
}
