/* Pixels in, boxes out. The rules at the top of tercel.h hold here too. Link with -ltercel_vision
 * and -ltercel.
 *
 *     tercel_status count_objects(const uint8_t *rgb, size_t width, size_t height, size_t *count) {
 *         const tercel_frame frame = {TERCEL_INIT(tercel_frame), .format = TERCEL_RGB,
 *                                     .width = width, .height = height, .data = rgb};
 *         tercel_detector *detector = NULL;
 *         const tercel_detections *result = NULL;
 *         tercel_status status = tercel_detector_load("yolo11n.onnx", NULL, NULL, &detector);
 *         if (!status) status = tercel_detect(detector, &frame, &result);
 *         if (!status) *count = result->count;
 *         tercel_detections_free(result);
 *         tercel_detector_free(detector);
 *         return status;
 *     }
 *
 * A preset says how pixels become a model's input, and how its outputs become detections. It is
 * added to the model as nodes, so all of it runs on the model's device. */
#ifndef TERCEL_VISION_H
#define TERCEL_VISION_H

#include "tercel/tercel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Frames ---------------------------------------------------------------------------------- */

/* A byte a sample. Alpha is ignored. */
typedef enum tercel_pixel_format {
    TERCEL_RGB = 0,
    TERCEL_BGR = 1,
    TERCEL_NV12 = 2, /* a plane of luma, and one of U and V in turn for each 2x2 pixels */
    TERCEL_RGBA = 3,
    TERCEL_BGRA = 4,
    TERCEL_GREY = 5
} tercel_pixel_format;

/* How NV12 encodes colours. Video of 720 rows or more is usually BT.709. */
typedef enum tercel_yuv {
    TERCEL_BT601 = 0, /* luma from 16 to 235, as in OpenCV */
    TERCEL_BT709 = 1,
    TERCEL_BT601_FULL = 2, /* luma from 0 to 255, as in JPEG */
    TERCEL_BT709_FULL = 3
} tercel_yuv;

/* A view of an upright picture, of at most 65,536 pixels on a side. It owns nothing. */
typedef struct tercel_frame {
    size_t struct_size;
    tercel_pixel_format format;
    tercel_memory memory; /* TERCEL_DEVICE is the memory of the detector's GPU */
    size_t width, height;
    size_t pitch; /* bytes from one row to the next. Default: rows have no gaps */
    const void *data;
    /* For NV12. The second plane has the same pitch, and by default follows the first. */
    const void *chroma;
    tercel_yuv yuv;
} tercel_frame;

/* ---- Results --------------------------------------------------------------------------------- */

/* The detections of one frame, the best first. Positions are in the frame's pixels, measured from
 * its top left corner. A result needs neither its frame nor its detector. */
typedef struct tercel_detections {
    size_t width, height; /* of the frame */
    size_t count;
    const float *boxes; /* [count,4]: x1, y1, x2, y2 */
    const float *scores;
    const int32_t *classes;
    /* NULL unless the model gives them: */
    size_t keypoint_count;
    const float *keypoints; /* [count,keypoint_count,3]: x, y and a score, which is 1 if unknown */
    /* [count,5]: the centre's x and y, width, height, and radians clockwise. `boxes` encloses
     * each. */
    const float *rotated_boxes;
    bool has_masks;
} tercel_detections;

TERCEL_API void tercel_detections_free(const tercel_detections *result);

/* Writes a detection's mask as [height,width] bytes of 0 and 1. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_detections_mask(const tercel_detections *result,
                                                               size_t index, uint8_t *mask);

/* ---- Detectors ------------------------------------------------------------------------------- */

typedef struct tercel_detector_options {
    size_t struct_size;
    /* The name of a built-in preset, or the path of a preset file. The default, "auto", is
     * the one that the model's metadata or signature shows. If that is in doubt, the error lists
     * the candidates. */
    const char *preset;
    /* The path of a file of class names, or "coco" or "coco91". Default: the model's or the
     * preset's names. */
    const char *labels;
    size_t max_detections; /* for each frame. Default: the preset's */
    const tercel_context_options *context;
} tercel_detector_options;

/* A model with its preset, and a context. It belongs to one thread at a time. */
typedef struct tercel_detector tercel_detector;

/* In `options`, the two thresholds replace the preset's, and those of an NMS in the model. A
 * detection's score is above the threshold, by default 0.25. The precision is TERCEL_PRECISION_FAST
 * by default. Both structs may be NULL, and are not needed after the call. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_detector_load(const char *path,
                                                             const tercel_options *options,
                                                             const tercel_detector_options *how,
                                                             tercel_detector **detector);

/* The same from a graph, which stays as it is. The two share their weights. */
TERCEL_API TERCEL_CHECKED tercel_status
tercel_detector_from_graph(tercel_graph *graph, const tercel_options *options,
                           const tercel_detector_options *how, tercel_detector **detector);

/* One more for another thread, which shares the model. Safe while `detector` is in use. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_detector_clone(const tercel_detector *detector,
                                                              const tercel_context_options *context,
                                                              tercel_detector **clone);

TERCEL_API void tercel_detector_free(tercel_detector *detector);

typedef struct tercel_detector_info {
    const char *preset; /* its name, or its file's path */
    /* The names of the classes from 0 up, with NULL in any gaps. There may be none. */
    size_t label_count;
    const char *const *labels;
    size_t class_count;    /* 0 if the model does not show it */
    size_t keypoint_count; /* likewise */
    bool has_masks, has_rotated_boxes;
    size_t batch; /* the most frames that go through the network at once */
    float score_threshold;
    size_t max_detections;
    size_t group; /* frames to give tercel_detect_batch() at a time, to keep the device busy */
} tercel_detector_info;

/* These three last as long as the detector. The model and the context are there to be asked about
 * and to be cancelled: bind and run nothing yourself. */
TERCEL_API const tercel_detector_info *tercel_detector_describe(const tercel_detector *detector);
TERCEL_API const tercel_model *tercel_detector_model(const tercel_detector *detector);
TERCEL_API tercel_context *tercel_detector_context(const tercel_detector *detector);

/* Returns when the result is complete. A frame's size, format and address may change from call to
 * call at no cost, unless the model's own picture size is free and follows the frame's. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_detect(tercel_detector *detector,
                                                      const tercel_frame *frame,
                                                      const tercel_detections **result);

/* Any number of frames, of any sizes, whatever the model's batch size. Each gets the result that it
 * would get alone. A GPU computes one batch while the next is uploaded. After a failure there are
 * no results. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_detect_batch(tercel_detector *detector,
                                                            const tercel_frame *const *frames,
                                                            size_t count,
                                                            const tercel_detections **results);

/* ---- Crops for a second model ---------------------------------------------------------------- */

typedef struct tercel_crop_options {
    size_t struct_size;
    size_t width, height;
    tercel_type type;     /* uint8 (the default), float32 or float16 */
    tercel_layout layout; /* default: NHWC */
    bool bgr;
    bool letterbox; /* keep the proportions, and pad with black. Default: stretch */
    /* For floats, three numbers each or NULL: a level of 0 to 255 becomes (level - mean) / std. */
    const float *mean, *std;
} tercel_crop_options;

/* Cuts `boxes`, which is [count,4] as in a result, out of the frame and resizes each as OpenCV
 * does. A box is widened to whole pixels, and clipped to the frame. The crops are one tensor in the
 * same kind of memory as the frame, and last until the detector's next crop. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_detector_crop(tercel_detector *detector,
                                                             const tercel_frame *frame,
                                                             const float *boxes, size_t count,
                                                             const tercel_crop_options *options,
                                                             const tercel_tensor **crops);

/* ---- Presets --------------------------------------------------------------------------------- */

/* The built-in presets in turn; NULL past the end. */
TERCEL_API const char *tercel_preset_name(size_t index);

/* Edits the graph into a whole pipeline of standard operators, from RGB frames of any size to
 * detections. Thresholds may be NULL. docs/detecting.md lists the inputs and outputs. */
TERCEL_API TERCEL_CHECKED tercel_status
tercel_graph_apply_preset(tercel_graph *graph, const tercel_detector_options *how,
                          const float *score_threshold, const float *iou_threshold);

/* Has a quantizer of quantize.h judge its model by the detections that this preset reads from it.
 * `preset` is as in tercel_detector_options. After a failure the quantizer is as it was. */
struct tercel_quantizer;
TERCEL_API TERCEL_CHECKED tercel_status
tercel_quantizer_use_preset(struct tercel_quantizer *quantizer, const char *preset);

/* ---- Pictures, folders and videos ------------------------------------------------------------ */

typedef struct tercel_source tercel_source;

typedef struct tercel_source_frame {
    const char *path; /* of the picture or the video; "-" for standard input */
    bool is_video;
    size_t index;       /* of the frame in its video, or of the picture on standard input */
    double seconds;     /* from the start of the video */
    tercel_frame frame; /* RGB on the host */
} tercel_source_frame;

/* Opens a picture, a folder of pictures and videos, a video, or "-" for standard input. Of
 * `limits`, which may be NULL, only `image_pixels` matters. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_source_open(const char *path,
                                                           const tercel_limits *limits,
                                                           tercel_source **source);
TERCEL_API void tercel_source_free(tercel_source *source);

/* Gives the next frame, upright, or NULL at the end. A frame lasts until it is freed. A file that
 * cannot be read is a failure of that call alone: the frame then has its path and no pixels, and
 * the next call goes on to the next file. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_source_next(tercel_source *source,
                                                           const tercel_source_frame **frame);
TERCEL_API void tercel_source_frame_free(const tercel_source_frame *frame);

#ifdef __cplusplus
}
#endif

#endif
