/* Tools for a model that gives wrong numbers: see any of its tensors, and find the node at fault.
 * The rules at the top of tercel.h hold here too. */
#ifndef TERCEL_ACCURACY_H
#define TERCEL_ACCURACY_H

#include "tercel/tercel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Any tensor by name ---------------------------------------------------------------------- */

/* A watched model is used like any other, and each run also shows the chosen tensors to a callback:
 *
 *     tercel_status watch_backbone(tercel_graph *graph, tercel_tensor_fn show, tercel_model **m) {
 *         const char *const names[] = {"images", "/backbone*"};
 *         const tercel_watch watch = {TERCEL_INIT(tercel_watch), .show = show,
 *                                     .tensors = {names, 2}};
 *         return tercel_model_watch(graph, NULL, &watch, m);
 *     }
 *
 * A tensor is shown as soon as it is computed and its memory is then reused, so watching all of
 * them takes little more memory than watching none. It is in host memory, with the type and layout
 * that the file gives it. Nothing is fused across it. Tensors inside subgraphs cannot be
 * watched. */

/* Names, in which * and ? are wildcards unless something has exactly that name. One that matches
 * nothing is an error, whose message has the nearest names. */
typedef struct tercel_patterns {
    const char *const *items;
    size_t count;
} tercel_patterns;

/* Where a tensor comes from. */
typedef struct tercel_origin {
    const char *name; /* of the tensor */
    const char *node; /* its name, or else its first output's; "" for an input or a weight */
    const char *op;   /* likewise */
    size_t index;     /* for tercel_model_watched() */
    bool is_weight;
} tercel_origin;

/* Called inside tercel_context_run(), on its thread, once for each tensor, which lasts until the
 * call returns. Any status but TERCEL_OK ends the run with that status. */
typedef tercel_status (*tercel_tensor_fn)(void *user, const tercel_origin *origin,
                                          const tercel_tensor *tensor);

typedef struct tercel_watch {
    size_t struct_size;
    tercel_tensor_fn show;
    void *user;
    /* Default: every tensor that a node computes. Wildcards match inputs too, but no weights. */
    tercel_patterns tensors;
    /* Of those, only the outputs of these operators ("Conv"), of these nodes, and not of those. */
    tercel_patterns operators, nodes, excluded_nodes;
    /* Also the weights that the nodes of the chosen tensors read. */
    bool weights;
    /* Show a quantized tensor as the real numbers that it stands for. */
    bool dequantize;
} tercel_watch;

/* Like tercel_model_from_graph(). Of `watch`, only `user` is needed after the call. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_model_watch(const tercel_graph *graph,
                                                           const tercel_options *options,
                                                           const tercel_watch *watch,
                                                           tercel_model **model);

/* The tensors that a run shows, in the file's order. NULL past the end. */
TERCEL_API size_t tercel_model_watched_count(const tercel_model *model);
TERCEL_API const tercel_origin *tercel_model_watched(const tercel_model *model, size_t index);

/* ---- Detections ------------------------------------------------------------------------------ */

typedef enum tercel_role {
    TERCEL_ROLE_NONE = 0,
    TERCEL_ROLE_COUNTS = 1, /* for each image, how many rows are not padding */
    TERCEL_ROLE_BOXES = 2,  /* [B,N,4] or [N,4] */
    TERCEL_ROLE_SCORES = 3, /* one for each box, as are the next two */
    TERCEL_ROLE_CLASSES = 4,
    TERCEL_ROLE_MASKS = 5,
    TERCEL_ROLE_PACKED = 6 /* [B,N,6]: a box, a score and a class */
} tercel_role;

/* What an output of the last run holds, judged by its shape, the node that makes it and its name.
 * No output has a role unless there are both boxes and scores. */
TERCEL_API tercel_role tercel_context_output_role(const tercel_context *context, size_t index);

/* One row of those outputs, with the model's own numbers. */
typedef struct tercel_detection_row {
    size_t row;    /* counted through the whole batch */
    double box[4]; /* corners, in the model's order and units */
    double score;
    double class_index; /* 0 if the model gives none */
} tercel_detection_row;

/* How many images the last run has detections for; 0 if its outputs are not detections. */
TERCEL_API size_t tercel_context_image_count(const tercel_context *context);

/* Reads the rows of one image that are not padding, as many as fit, and returns how many there are.
 * The outputs must be in host memory. */
TERCEL_API size_t tercel_context_detections(const tercel_context *context, size_t image,
                                            tercel_detection_row *rows, size_t capacity);

/* ---- Cases ----------------------------------------------------------------------------------- */

/* Saves a graph with the inputs and outputs of the context's last run, in ONNX's test layout:
 * model.onnx and test_data_set_0. They must be in host memory, and the inputs still valid. The
 * folder must be new or empty, and appears only when it is complete. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_case_save(const char *folder,
                                                         const tercel_graph *graph,
                                                         const tercel_context *context);

/* Adds the last run to such a folder, as its next data set. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_case_add(const char *folder,
                                                        const tercel_context *context);

/* ---- Channels -------------------------------------------------------------------------------- */

/* The coarsest arithmetic that went into a tensor. It sets the share of a channel's root mean
 * square, and of its peak, that the channel's error may reach. */
typedef enum tercel_arithmetic {
    TERCEL_ARITHMETIC_FLOAT32 = 0, /* 0.2% of either */
    TERCEL_ARITHMETIC_16_BIT = 1,  /* float16 and tf32: 8% and 20% */
    TERCEL_ARITHMETIC_8_BIT = 2    /* int8, float8 and bfloat16: 20% and 50% */
} tercel_arithmetic;

typedef struct tercel_channel_tolerance {
    size_t struct_size;
    tercel_arithmetic arithmetic;
    double rtol; /* the share, where it is larger than the arithmetic's */
    double atol; /* added to it */
} tercel_channel_tolerance;

typedef struct tercel_wrong_channel {
    bool found;
    size_t axis, index;
    double error, scale; /* its largest error, and the largest magnitude expected in it */
} tercel_wrong_channel;

/* Looks for a slice, along any axis, that is wrong at its own scale. An error is excused as noise
 * if the right slices that are next in size have errors like it. The tensors hold real numbers or
 * integers in host memory, in one shape. Places that are not finite in both are passed over. */
TERCEL_API TERCEL_CHECKED tercel_status
tercel_find_wrong_channel(const tercel_tensor *got, const tercel_tensor *want,
                          const tercel_channel_tolerance *tolerance, tercel_wrong_channel *wrong);

/* ---- Verifying ------------------------------------------------------------------------------- */

/* The rules of `tercel verify`. An element passes if |got - want| <= rtol * |want| + atol. */
typedef struct tercel_tolerance {
    size_t struct_size;
    /* NULL gives the defaults. `ptol` is the percentage of an output's elements that may miss. */
    const double *rtol, *atol, *ptol;
    bool shape_only;
    /* For tercel_tolerance_for_graph() to set: */
    tercel_arithmetic arithmetic;
    bool low_precision; /* many layers of float16 or int8, so outputs may pass by their cosine */
    bool ranks_rows;    /* TopK or NMS on computed scores, so near ties may swap rows */
} tercel_tolerance;

TERCEL_API void tercel_tolerance_for_graph(const tercel_graph_info *graph,
                                           tercel_precision precision, tercel_tolerance *tolerance);

typedef struct tercel_verdict {
    bool passed;
    double max_error, error_sum; /* absolute; a NaN on one side alone counts as infinite */
    size_t missed, elements;     /* numbers outside the tolerance, of those compared */
    char remark[1024];           /* why it failed, or which allowance it needed; or empty */
} tercel_verdict;

/* Holds the outputs of the last run to `expected`, all together, since they may share rows. Both
 * arrays have an entry for each output. Where `expected` has NULL, the verdict is a pass. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_verify(const tercel_context *context,
                                                              const tercel_tolerance *tolerance,
                                                              const tercel_tensor *const *expected,
                                                              tercel_verdict *verdicts);

/* ---- Comparing ------------------------------------------------------------------------------- */

/* Gives another runtime's tensor of that name, in host memory and valid until the next call, or
 * NULL if it has none. Any status but TERCEL_OK ends the comparison with that status. */
typedef tercel_status (*tercel_lookup_fn)(void *user, const char *name,
                                          const tercel_tensor **tensor);

typedef struct tercel_compare_spec {
    size_t struct_size;
    /* How to run the model that is in question. NULL gives the defaults. */
    const tercel_options *options;
    /* What it is held to: a second run, whose tensors are all kept in host memory meanwhile; or
     * else saved tensors, which are asked for as they are needed. Default: `options` on "ref". */
    const tercel_options *reference;
    tercel_lookup_fn saved;
    /* In host memory. One that is left out is taken from `saved`. */
    const char *const *input_names;
    const tercel_tensor *const *inputs;
    size_t input_count;

    /* A node is wrong if an element misses by more than atol + rtol * m, where m is the largest
     * magnitude in the reference's tensor. Defaults: 1e-6, and 1e-4 in float32 or 5e-3 in less.
     * It is wrong too if tercel_find_wrong_channel() says so, given the same two. */
    const double *atol, *rtol;
    /* In place of rtol for the model's outputs, where errors have added up. Default: 10 * rtol. */
    const double *output_rtol;
    /* Detections match if their classes agree and they overlap this much; default 0.9. One with no
     * match is excused if its score is below min_score; default 0.25. */
    const double *iou, *min_score;

    /* If the outputs differ, find the optimization with which they begin to. */
    bool bisect;
    /* Save the culprit here, with the reference's inputs and outputs; see tercel_case_save(). */
    const char *case_folder;
    double time_limit_ms; /* for each run */
    /* Optional. Called often; any status but TERCEL_OK ends the comparison with that status. */
    tercel_status (*progress)(void *user, size_t done, size_t total);
    void *user; /* for `saved` and `progress` */
} tercel_compare_spec;

/* All are NaN if nothing was compared, and infinite if the shapes differ or only one side is
 * finite somewhere. */
typedef struct tercel_distance {
    double absolute; /* the largest difference of an element */
    double relative; /* that, over the largest magnitude in the reference */
    double cosine;   /* 1 - the cosine similarity */
} tercel_distance;

typedef struct tercel_difference {
    const char *tensor, *node, *op;    /* as in tercel_origin */
    const char *form, *reference_form; /* "float32[1,8,20,20]"; "" if the reference lacks it */
    tercel_distance total;             /* in a run of the whole model */
    tercel_distance own;               /* of the node, when it is fed the reference's inputs */
    size_t span; /* the nodes that `own` covers: more than 1 where saved tensors are missing */
    size_t nans, infinities;
    bool wrong; /* `own` is past the tolerance; for the model's outputs, `total` is */
    tercel_wrong_channel channel; /* found only if nothing else shows that it is wrong */
} tercel_difference;

typedef struct tercel_detection_match {
    size_t matched; /* with a score of min_score or more, as are the next two */
    size_t missing, extra;
    double least_iou; /* of those matched; 1 if there are none */
} tercel_detection_match;

typedef struct tercel_comparison {
    bool agree; /* no node and no output is wrong */
    /* The results in sentences, for people. */
    size_t finding_count;
    const char *const *findings;
    const char *subject, *reference; /* "cuda:0, fp16", and "ref, fp32" or "saved tensors" */
    bool simulated;

    /* Every tensor that a node computes, in the file's order, with nothing fused. */
    size_t tensor_count;
    const tercel_difference *const *tensors;
    /* Among those, the first that is wrong, that holds a NaN, and that overflows float16. */
    const tercel_difference *culprit, *first_nan, *first_overflow;

    /* The outputs of an ordinary run. Of detections, the matched rows are compared. */
    size_t output_count;
    const tercel_difference *const *outputs;
    const tercel_detection_match *detections; /* NULL if the outputs are not detections */
    const char *optimization;                 /* found by `bisect`, or NULL */
} tercel_comparison;

/* Success means that the comparison was made, whatever it found. It holds nothing of the graph. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_compare(const tercel_graph *graph,
                                                       const tercel_compare_spec *spec,
                                                       const tercel_comparison **comparison);
TERCEL_API void tercel_comparison_free(const tercel_comparison *comparison);

/* Writes a page of HTML that needs no other file. `path` is replaced only by a complete one. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_comparison_save(const tercel_comparison *comparison,
                                                               const char *title, const char *path);

#ifdef __cplusplus
}
#endif

#endif
