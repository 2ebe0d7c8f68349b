/* Quantizing a model to int8. The rules at the top of tercel.h hold here too.
 *
 * A quantizer has a model that notes the ranges of its tensors whenever it runs. It holds some of
 * the samples back, and on those it finds the layers that must stay float:
 *
 *     tercel_status quantize(tercel_graph *graph, const tercel_tensor *samples, size_t count) {
 *         tercel_quantizer *q = NULL;
 *         tercel_context *context = NULL;
 *         const tercel_quantize_report *report;
 *         tercel_status status = tercel_quantizer_create(graph, NULL, NULL, &q);
 *         if (!status) status = tercel_context_create(tercel_quantizer_model(q), NULL, &context);
 *         for (size_t i = 0; !status && i < count; i++) {
 *             status = tercel_context_set_input(context, "images", &samples[i]);
 *             if (!status) status = tercel_context_run(context);
 *         }
 *         tercel_context_free(context);
 *         if (!status) status = tercel_quantizer_finish(q, &report);
 *         tercel_quantizer_free(q);
 *         return status ? status : tercel_graph_save(graph, "detector-int8.onnx");
 *     }
 *
 * For a detector, call tercel_quantizer_use_preset() of vision.h too, so that it is judged by its
 * detections. The result is standard ONNX of opset 13 or later, in the QDQ form.
 * docs/quantization.md describes it, and defines the change that is measured. */
#ifndef TERCEL_QUANTIZE_H
#define TERCEL_QUANTIZE_H

#include "tercel/accuracy.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How the range that a tensor's 256 levels cover is chosen. */
typedef enum tercel_calibration {
    /* MINMAX or MSE, whichever lets more be int8, after channels have been equalized. */
    TERCEL_CALIBRATION_AUTO = 0,
    TERCEL_CALIBRATION_PERCENTILE = 1, /* up to a percentile of the magnitudes that are not zero */
    TERCEL_CALIBRATION_ENTROPY = 2,    /* whichever changes their distribution least */
    TERCEL_CALIBRATION_MINMAX = 3,     /* all that was seen */
    TERCEL_CALIBRATION_MSE = 4         /* whichever has the least mean squared error */
} tercel_calibration;

typedef struct tercel_quantize_options {
    size_t struct_size;
    tercel_calibration method;
    double percentile;              /* above 0 and at most 100; default 99.999 */
    tercel_patterns excluded_nodes; /* layers that stay float */
    /* The percentage by which the results may change; default 7. With 100, anything passes. */
    double max_change;
    /* Optional, in place of `max_change`: your own test of each candidate, such as its mAP. The
     * candidate is only lent. The result is one that has passed. */
    tercel_status (*test)(void *user, tercel_graph *candidate, bool *passes);
    /* Optional. Called before each trial, with a few words on what the trials are for. */
    tercel_status (*progress)(void *user, const char *task, size_t done, size_t total);
    void *user; /* for both. Any status but TERCEL_OK from them ends the work with that status */
} tercel_quantize_options;

typedef struct tercel_quantizer tercel_quantizer;

/* The graph must not be edited until the quantizer is finished. `options` are for the models that
 * calibrate and are tried. Both structs may be NULL, and are not needed after the call. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_quantizer_create(tercel_graph *graph,
                                                                const tercel_options *options,
                                                                const tercel_quantize_options *how,
                                                                tercel_quantizer **quantizer);

TERCEL_API void tercel_quantizer_free(tercel_quantizer *quantizer);

/* The float model, to run on typical inputs, one run at a time. Its memory is bounded. A run
 * fails if the input of a layer that is to be quantized is not finite. The quantizer owns the
 * model. */
TERCEL_API const tercel_model *tercel_quantizer_model(const tercel_quantizer *quantizer);

/* A Conv, ConvTranspose, Gemm or MatMul of the main graph. */
typedef struct tercel_layer_report {
    const char *name, *op;
    const char *input; /* the tensor that it reads */
    /* Why it stays float, or NULL if it is quantized. Only then are the next five set. */
    const char *skipped;
    double minimum, maximum; /* that the input took, after any equalizing */
    double limit;            /* the largest magnitude that its levels hold */
    /* The root mean square of what rounding and clipping change, over that of the tensor. These are
     * the layer's own errors, without those that it inherits. */
    double input_error, weight_error;
    /* Of the results in percent, with this layer alone in int8. NaN if there was no need to try. */
    double change;
} tercel_layer_report;

/* How far a quantized model's results are from the float model's. */
typedef struct tercel_change {
    double percent, allowed;
    bool of_detections; /* rather than of the outputs' numbers */
    size_t samples;     /* that it was measured on */
    size_t held_out;    /* those of them that took no part in calibration */
} tercel_change;

typedef struct tercel_quantize_report {
    int64_t opset_before, opset;
    size_t layer_count;
    const tercel_layer_report *const *layers; /* in the file's order */
    const tercel_change *change;
    tercel_calibration method; /* never TERCEL_CALIBRATION_AUTO */
    double int8_share;         /* of the multiplications in all layers, from 0 to 1 */
    /* Median times of the two models on one sample, in that precision. */
    double float_ms, int8_ms;
    tercel_precision precision;
} tercel_quantize_report;

/* Quantizes the graph, once, by the runs so far; a failure leaves it as it was. It is
 * TERCEL_ERROR_ACCURACY if next to nothing can be int8 without changing the results too much.
 * `report` may be NULL, and lasts as long as the quantizer. */
TERCEL_API TERCEL_CHECKED tercel_status
tercel_quantizer_finish(tercel_quantizer *quantizer, const tercel_quantize_report **report);

/* ---- Checking a quantized file --------------------------------------------------------------- */

typedef struct tercel_harm_report {
    const tercel_change *change;
    /* If that is more than is allowed: the first layer with which it gets so, as the float graph
     * names it. NULL if the two graphs have no names of tensors in common that would show it. */
    const char *layer, *op, *tensor;
    double before, after; /* the change with the layers before it quantized, and with it too */
} tercel_harm_report;

/* In place of finishing: holds a quantized form of the graph, from any quantizer, to the graph on
 * some of the samples so far. `report` lasts as long as the quantizer. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_quantizer_compare(tercel_quantizer *quantizer,
                                                                 const tercel_graph *quantized,
                                                                 const tercel_harm_report **report);

#ifdef __cplusplus
}
#endif

#endif
