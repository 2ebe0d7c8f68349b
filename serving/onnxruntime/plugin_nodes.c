/* Each operator is declared once for each type of its first input, so that ONNX Runtime can tell
 * the types of its outputs in the middle of a graph. None of these declarations computes. */
#include "serving/onnxruntime/plugin_nodes.h"

#include "serving/onnxruntime/translate.h"

#include <pthread.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef enum maker { TENSORRT, MMDEPLOY } maker;

/* An output is 'i' for int32, 'l' for int64, or '=' for the type of the first input. */
static const struct signature {
    maker maker;
    const char *name, *outputs;
} signatures[] = {
    {TENSORRT, "BatchedNMSDynamic_TRT", "i===i"},
    {TENSORRT, "BatchedNMS_TRT", "i===i"},
    {TENSORRT, "CropAndResize", "="},
    {TENSORRT, "CropAndResizeDynamic", "="},
    {TENSORRT, "EfficientIdxNMS_TRT", "i==ii"},
    {TENSORRT, "EfficientNMS_ONNX_TRT", "i"},
    {TENSORRT, "EfficientNMS_TRT", "i==ii"},
    {TENSORRT, "EfficientRotatedNMS_TRT", "i==ii"},
    {TENSORRT, "MultilevelCropAndResize_TRT", "="},
    {TENSORRT, "MultiscaleDeformableAttnPlugin_TRT", "="},
    {TENSORRT, "PyramidROIAlign_TRT", "="},
    {TENSORRT, "ROIAlign_TRT", "="},
    {MMDEPLOY, "GatherTopk", "="},
    {MMDEPLOY, "GridPriorsTRT", "="},
    {MMDEPLOY, "MMCVDeformConv2d", "="},
    {MMDEPLOY, "MMCVModulatedDeformConv2d", "="},
    {MMDEPLOY, "MMCVMultiLevelRoiAlign", "="},
    {MMDEPLOY, "MMCVMultiLevelRotatedRoiAlign", "="},
    {MMDEPLOY, "MMCVMultiScaleDeformableAttention", "="},
    {MMDEPLOY, "MMCVRoIAlignRotated", "="},
    {MMDEPLOY, "MMCVRoiAlign", "="},
    {MMDEPLOY, "NMSRotated", "l"},
    {MMDEPLOY, "ScaledDotProductAttentionTRT", "=="},
    {MMDEPLOY, "TRTBatchedNMS", "=ii"},
    {MMDEPLOY, "TRTBatchedRotatedNMS", "=ii"},
    {MMDEPLOY, "TRTBicubicInterpolate", "="},
    {MMDEPLOY, "TRTInstanceNormalization", "="},
    {MMDEPLOY, "grid_sampler", "="},
};

static const struct {
    maker maker;
    const char *name;
} domain_names[TC_PLUGIN_DOMAINS] = {{TENSORRT, ""},
                                     {TENSORRT, "TRT"},
                                     {TENSORRT, "trt.plugins"},
                                     {MMDEPLOY, "mmdeploy"},
                                     {MMDEPLOY, "mmcv"}};

static const tercel_type types[] = {TERCEL_FLOAT32, TERCEL_FLOAT16, TERCEL_INT32, TERCEL_INT64};

bool tc_is_plugin_node(const char *type) {
    for (size_t i = 0; i < COUNT(signatures); i++)
        if (strcmp(signatures[i].name, type) == 0) return true;
    return false;
}

typedef struct declaration {
    ort_operator base;
    const struct signature *signature;
    tercel_type type;
} declaration;

static const char *name(const ort_operator *op) {
    return ((const declaration *)op)->signature->name;
}

static const char *provider(const ort_operator *op) {
    (void)op;
    return TC_PROVIDER_NAME;
}

/* The first, and then any number of any type. */
static size_t input_count(const ort_operator *op) {
    (void)op;
    return 2;
}

static int input_type(const ort_operator *op, size_t index) {
    return index == 0 ? (int)((const declaration *)op)->type : TERCEL_UNDEFINED;
}

static int input_kind(const ort_operator *op, size_t index) {
    (void)op;
    return index == 0 ? ORT_REQUIRED : ORT_VARIADIC;
}

static size_t output_count(const ort_operator *op) {
    return strlen(((const declaration *)op)->signature->outputs);
}

static int output_type(const ort_operator *op, size_t index) {
    const char code = ((const declaration *)op)->signature->outputs[index];
    return code == 'i' ? TERCEL_INT32 : code == 'l' ? TERCEL_INT64 : input_type(op, 0);
}

static int output_kind(const ort_operator *op, size_t index) {
    (void)op, (void)index;
    return ORT_OPTIONAL;
}

static int usual_memory(const ort_operator *op, size_t index) {
    (void)op, (void)index;
    return 0;
}

static int zero(const ort_operator *op) {
    (void)op;
    return 0;
}

static ort_status refuse_call(void *kernel, ort_call *call) {
    (void)kernel, (void)call;
    return tc_ort_error(ORT_FAIL, "a plugin node runs only as a part of Tercel's");
}

static ort_status refuse_kernel(const ort_operator *op, const void *api, const void *info,
                                void **kernel) {
    (void)op, (void)api, (void)info, (void)kernel;
    return refuse_call(NULL, NULL);
}

static ort_status declare(ort_domain *domain, size_t signature, size_t type) {
    static declaration all[COUNT(signatures)][COUNT(types)];
    static const ort_operator base = {.version = ORT_VERSION,
                                      .name = name,
                                      .provider = provider,
                                      .input_type = input_type,
                                      .input_count = input_count,
                                      .output_type = output_type,
                                      .output_count = output_count,
                                      .input_kind = input_kind,
                                      .output_kind = output_kind,
                                      .input_memory = usual_memory,
                                      .least_variadic_inputs = zero,
                                      .variadic_inputs_are_alike = zero,
                                      .create = refuse_kernel,
                                      .compute = refuse_call};
    all[signature][type] = (declaration){base, &signatures[signature], types[type]};
    return ort.CustomOpDomain_Add(domain, &all[signature][type].base);
}

static ort_status fill_domain(ort_domain *domain, maker whose) {
    for (size_t i = 0; i < COUNT(signatures); i++)
        for (size_t type = 0; type < COUNT(types) && signatures[i].maker == whose; type++)
            TC_PASS(declare(domain, i, type));
    return NULL;
}

static ort_status make_domain(size_t index, ort_domain **made) {
    ort_domain *domain;
    TC_PASS(ort.CreateCustomOpDomain(domain_names[index].name, &domain));
    const ort_status status = fill_domain(domain, domain_names[index].maker);
    if (status) ort.ReleaseCustomOpDomain(domain);
    *made = status ? NULL : domain;
    return status;
}

ort_status tc_plugin_domains(ort_domain **domains) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static ort_domain *made[TC_PLUGIN_DOMAINS];
    ort_status status = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < TC_PLUGIN_DOMAINS && !status; i++) {
        if (!made[i]) status = make_domain(i, &made[i]);
        domains[i] = made[i];
    }
    pthread_mutex_unlock(&lock);
    return status;
}

/* ONNX Runtime asks a provider for its domains only when that is added by its devices. */
ort_status RegisterCustomOps(ort_options *options, const ort_entry *entry) {
    ort_domain *domains[TC_PLUGIN_DOMAINS];
    TC_PASS(tc_ort_connect(entry));
    TC_PASS(tc_plugin_domains(domains));
    for (size_t i = 0; i < TC_PLUGIN_DOMAINS; i++)
        TC_PASS(ort.AddCustomOpDomain(options, domains[i]));
    return NULL;
}
