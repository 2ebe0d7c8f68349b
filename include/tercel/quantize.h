/* Quantizing a model to int8. The rules at the top of tercel.h hold here too.
 *
 * A quantizer has a model that notes the ranges of its tensors whenever it runs:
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
 * The result is standard ONNX of opset 13 or later. Each Conv, Gemm and MatMul with constant
 * float32 weights reads symmetric int8 through DequantizeLinear, with a scale for each output
 * channel of its weights. What follows the last layers, such as box decoding and NMS, stays float,
 * as do the tiny layers that decode boxes. */
#ifndef TERCEL_QUANTIZE_H
#define TERCEL_QUANTIZE_H

#include "tercel/accuracy.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How a tensor's limit, the largest magnitude that its int8 form can hold, is chosen. */
typedef enum tercel_calibration {
    TERCEL_CALIBRATION_MINMAX = 0,     /* the largest that was seen */
    TERCEL_CALIBRATION_PERCENTILE = 1, /* a percentile of the magnitudes that are not zero */
    TERCEL_CALIBRATION_ENTROPY = 2     /* whichever changes their distribution least */
} tercel_calibration;

typedef struct tercel_quantize_options {
    size_t struct_size;
    tercel_calibration method;
    double percentile;              /* above 0 and at most 100; default 99.999 */
    tercel_patterns excluded_nodes; /* layers that stay float */
} tercel_quantize_options;

typedef struct tercel_quantizer tercel_quantizer;

/* The graph must not be edited until the quantizer is finished. `options` are for the model that
 * calibrates. Both structs may be NULL, and are not needed after the call. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_quantizer_create(tercel_graph *graph,
                                                                const tercel_options *options,
                                                                const tercel_quantize_options *how,
                                                                tercel_quantizer **quantizer);

TERCEL_API void tercel_quantizer_free(tercel_quantizer *quantizer);

/* The float model, to run on typical inputs, one run at a time. Its notes have a fixed size. A run
 * fails if the input of a layer that is to be quantized is not finite. The quantizer owns the
 * model. */
TERCEL_API const tercel_model *tercel_quantizer_model(const tercel_quantizer *quantizer);

/* A Conv, ConvTranspose, Gemm or MatMul of the main graph. */
typedef struct tercel_layer_report {
    const char *name, *op;
    const char *input; /* the tensor that it reads */
    /* Why it stays float, or NULL if it is quantized. Only then are the numbers set. */
    const char *skipped;
    double minimum, maximum; /* that the input took */
    double limit;
    /* The root mean square of what rounding and clipping change, over that of the tensor. These are
     * the layer's own errors, without those that it inherits. */
    double input_error, weight_error;
} tercel_layer_report;

typedef struct tercel_quantize_report {
    int64_t opset_before, opset;
    size_t layer_count;
    const tercel_layer_report *const *layers; /* in the file's order */
} tercel_quantize_report;

/* Quantizes the graph, once, by the runs so far; a failure leaves it as it was. `report` may be
 * NULL, and lasts as long as the quantizer. */
TERCEL_API TERCEL_CHECKED tercel_status
tercel_quantizer_finish(tercel_quantizer *quantizer, const tercel_quantize_report **report);

#ifdef __cplusplus
}
#endif

#endif
