/* The part of ONNX Runtime's binary interface, version 24, that the provider calls and implements.
 * Its tables only ever grow, so a function is known by its place. Enumerations are passed as int.
 */
#pragma once

#include <tercel/tercel.h>

enum { ORT_VERSION = 24, ORT_NVIDIA = 0x10DE };

/* NULL is success. Whoever receives a failure frees it or passes it on. */
typedef struct ort_failure *ort_status;
typedef struct ort_attribute ort_attribute;
typedef struct ort_call ort_call; /* one execution of a node */
typedef struct ort_claims ort_claims;
typedef struct ort_device ort_device; /* a provider on a piece of hardware */
typedef struct ort_domain ort_domain;
typedef struct ort_graph ort_graph;
typedef struct ort_hardware ort_hardware;
typedef struct ort_logger ort_logger;
typedef struct ort_memory ort_memory;
typedef struct ort_memory_info ort_memory_info;
typedef struct ort_node ort_node;
typedef struct ort_options ort_options;
typedef struct ort_pairs ort_pairs;
typedef struct ort_port ort_port; /* a value of a graph, by name and type */
typedef struct ort_tensor_type ort_tensor_type;
typedef struct ort_type ort_type;
typedef struct ort_value ort_value;

enum { ORT_FAIL = 1, ORT_INVALID_ARGUMENT = 2, ORT_NOT_IMPLEMENTED = 9, ORT_PROVIDER_FAILURE = 11 };
enum { ORT_LOG_INFO = 1, ORT_LOG_WARNING = 2 };
enum { ORT_CPU = 0, ORT_GPU = 1 };
enum { ORT_DEVICE_MEMORY = 0 }; /* as opposed to pinned */
enum { ORT_REQUIRED = 0, ORT_OPTIONAL = 1, ORT_VARIADIC = 2 };
enum {
    ORT_INT = 1,
    ORT_INTS,
    ORT_FLOAT,
    ORT_FLOATS,
    ORT_STRING,
    ORT_STRINGS,
    ORT_GRAPH,
    ORT_TENSOR
};

/* ---- What the provider implements. A function that is left NULL is not called. ---- */

typedef struct ort_allocator ort_allocator;
struct ort_allocator {
    uint32_t version;
    void *(*allocate)(ort_allocator *, size_t bytes);
    void (*free)(ort_allocator *, void *data);
    const ort_memory_info *(*describe)(const ort_allocator *);
    void *(*reserve)(ort_allocator *, size_t bytes);
    void *unused[2];
};

typedef struct ort_copier ort_copier;
struct ort_copier {
    uint32_t version;
    void (*release)(ort_copier *);
    bool (*can_copy)(const ort_copier *, const ort_memory *source, const ort_memory *target);
    ort_status (*copy)(ort_copier *, const ort_value **sources, ort_value **targets, void *streams,
                       size_t count);
};

typedef struct ort_kernel ort_kernel;
struct ort_kernel {
    uint32_t version;
    ort_status (*create_state)(ort_kernel *, void *context, void **state);
    ort_status (*compute)(ort_kernel *, void *state, ort_call *);
    void (*release_state)(ort_kernel *, void *state);
};

typedef struct ort_fusion {
    uint32_t version;
    bool drops_constants;
} ort_fusion;

typedef struct ort_provider ort_provider;
struct ort_provider {
    uint32_t version;
    const char *(*name)(const ort_provider *);
    ort_status (*claim)(ort_provider *, const ort_graph *, ort_claims *);
    ort_status (*compile)(ort_provider *, const ort_graph **, const ort_node **fused, size_t count,
                          ort_kernel **, ort_node **saved);
    void (*release_kernels)(ort_provider *, ort_kernel **, size_t count);
    void *unused[9];
    ort_status (*allows_concurrent_runs)(ort_provider *, bool *);
};

typedef struct ort_factory ort_factory;
struct ort_factory {
    uint32_t version;
    const char *(*name)(const ort_factory *);
    const char *(*vendor)(const ort_factory *);
    ort_status (*list_devices)(ort_factory *, const ort_hardware *const *, size_t hardware_count,
                               ort_device **, size_t room, size_t *count);
    ort_status (*create)(ort_factory *, const ort_hardware *const *, const ort_pairs *const *notes,
                         size_t count, const ort_options *, const ort_logger *, ort_provider **);
    void (*release)(ort_factory *, ort_provider *);
    uint32_t (*vendor_id)(const ort_factory *);
    const char *(*own_version)(const ort_factory *);
    void *unused_validation;
    ort_status (*create_allocator)(ort_factory *, const ort_memory_info *, const ort_pairs *,
                                   ort_allocator **);
    void (*release_allocator)(ort_factory *, ort_allocator *);
    ort_status (*create_copier)(ort_factory *, ort_copier **);
    bool (*has_streams)(const ort_factory *);
    void *unused[3];
    ort_status (*count_domains)(ort_factory *, size_t *);
    ort_status (*list_domains)(ort_factory *, ort_domain **, size_t count);
};

typedef struct ort_operator ort_operator;
struct ort_operator {
    uint32_t version;
    void *unused_creation;
    const char *(*name)(const ort_operator *);
    const char *(*provider)(const ort_operator *);
    int (*input_type)(const ort_operator *, size_t);
    size_t (*input_count)(const ort_operator *);
    int (*output_type)(const ort_operator *, size_t);
    size_t (*output_count)(const ort_operator *);
    void *unused_computation;
    void (*destroy)(void *kernel);
    int (*input_kind)(const ort_operator *, size_t);
    int (*output_kind)(const ort_operator *, size_t);
    int (*input_memory)(const ort_operator *, size_t);
    int (*least_variadic_inputs)(const ort_operator *);
    int (*variadic_inputs_are_alike)(const ort_operator *);
    void *unused_variadic_outputs[2];
    ort_status (*create)(const ort_operator *, const void *api, const void *info, void **kernel);
    ort_status (*compute)(void *kernel, ort_call *);
    void *unused[7];
};

/* ---- What it calls: the place in OrtApi, the result, the name there, and the parameters. ---- */

// clang-format off
#define ORT_FUNCTIONS(X) \
    X(0, ort_status, CreateStatus, int code, const char *) \
    X(2, const char *, GetErrorMessage, ort_status) \
    X(26, ort_status, CreateCustomOpDomain, const char *, ort_domain **) \
    X(27, ort_status, CustomOpDomain_Add, ort_domain *, const ort_operator *) \
    X(28, ort_status, AddCustomOpDomain, ort_options *, ort_domain *) \
    X(55, ort_status, CastTypeInfoToTensorInfo, const ort_type *, const ort_tensor_type **) \
    X(56, ort_status, GetOnnxTypeFromTypeInfo, const ort_type *, int *) \
    X(60, ort_status, GetTensorElementType, const ort_tensor_type *, int *) \
    X(90, ort_status, KernelContext_GetInput, const ort_call *, size_t, const ort_value **) \
    X(91, ort_status, KernelContext_GetOutput, ort_call *, size_t, const int64_t *, size_t rank, ort_value **) \
    X(93, void, ReleaseStatus, ort_status) \
    X(94, void, ReleaseMemoryInfo, ort_memory_info *) \
    X(96, void, ReleaseValue, ort_value *) \
    X(101, void, ReleaseCustomOpDomain, ort_domain *) \
    X(247, ort_status, Logger_LogMessage, const ort_logger *, int level, const char *, const char *file, int line, const char *function) \
    X(272, ort_status, ReadOpAttr, const ort_attribute *, int type, void *, size_t room, size_t *bytes) \
    X(289, ort_status, GetValueInfoName, const ort_port *, const char **) \
    X(290, ort_status, GetValueInfoTypeInfo, const ort_port *, const ort_type **) \
    X(295, void, CreateKeyValuePairs, ort_pairs **) \
    X(296, void, AddKeyValuePair, ort_pairs *, const char *, const char *) \
    X(298, void, GetKeyValuePairs, const ort_pairs *, const char *const **, const char *const **, size_t *) \
    X(300, void, ReleaseKeyValuePairs, ort_pairs *) \
    X(307, int, HardwareDevice_Type, const ort_hardware *) \
    X(317, void *const *, GetEpApi, void) \
    X(318, ort_status, GetTensorSizeInBytes, const ort_value *, size_t *) \
    X(320, ort_status, CreateMemoryInfo_V2, const char *, int device, uint32_t vendor, int32_t index, int memory, size_t alignment, int allocator, ort_memory_info **) \
    X(323, ort_status, ValueInfo_GetValueProducer, const ort_port *, const ort_node **, size_t *) \
    X(326, ort_status, ValueInfo_GetInitializerValue, const ort_port *, const ort_value **) \
    X(331, ort_status, ValueInfo_IsConstantInitializer, const ort_port *, bool *) \
    X(335, ort_status, Graph_GetOnnxIRVersion, const ort_graph *, int64_t *) \
    X(336, ort_status, Graph_GetNumOperatorSets, const ort_graph *, size_t *) \
    X(337, ort_status, Graph_GetOperatorSets, const ort_graph *, const char **, int64_t *, size_t) \
    X(338, ort_status, Graph_GetNumInputs, const ort_graph *, size_t *) \
    X(339, ort_status, Graph_GetInputs, const ort_graph *, const ort_port **, size_t) \
    X(340, ort_status, Graph_GetNumOutputs, const ort_graph *, size_t *) \
    X(341, ort_status, Graph_GetOutputs, const ort_graph *, const ort_port **, size_t) \
    X(342, ort_status, Graph_GetNumInitializers, const ort_graph *, size_t *) \
    X(343, ort_status, Graph_GetInitializers, const ort_graph *, const ort_port **, size_t) \
    X(344, ort_status, Graph_GetNumNodes, const ort_graph *, size_t *) \
    X(345, ort_status, Graph_GetNodes, const ort_graph *, const ort_node **, size_t) \
    X(346, ort_status, Graph_GetParentNode, const ort_graph *, const ort_node **) \
    X(348, ort_status, Node_GetId, const ort_node *, size_t *) \
    X(349, ort_status, Node_GetName, const ort_node *, const char **) \
    X(350, ort_status, Node_GetOperatorType, const ort_node *, const char **) \
    X(351, ort_status, Node_GetDomain, const ort_node *, const char **) \
    X(353, ort_status, Node_GetNumInputs, const ort_node *, size_t *) \
    X(354, ort_status, Node_GetInputs, const ort_node *, const ort_port **, size_t) \
    X(355, ort_status, Node_GetNumOutputs, const ort_node *, size_t *) \
    X(356, ort_status, Node_GetOutputs, const ort_node *, const ort_port **, size_t) \
    X(357, ort_status, Node_GetNumImplicitInputs, const ort_node *, size_t *) \
    X(358, ort_status, Node_GetImplicitInputs, const ort_node *, const ort_port **, size_t) \
    X(359, ort_status, Node_GetNumAttributes, const ort_node *, size_t *) \
    X(360, ort_status, Node_GetAttributes, const ort_node *, const ort_attribute **, size_t) \
    X(362, ort_status, OpAttr_GetTensorAttributeAsOrtValue, const ort_attribute *, ort_value **) \
    X(363, ort_status, OpAttr_GetType, const ort_attribute *, int *) \
    X(364, ort_status, OpAttr_GetName, const ort_attribute *, const char **) \
    X(365, ort_status, Node_GetNumSubgraphs, const ort_node *, size_t *) \
    X(366, ort_status, Node_GetSubgraphs, const ort_node *, const ort_graph **, size_t, const char **names) \
    X(368, ort_status, Node_GetEpName, const ort_node *, const char **) \
    X(378, ort_status, GetTensorData, const ort_value *, const void **) \
    X(379, ort_status, GetSessionOptionsConfigEntries, const ort_options *, ort_pairs **) \
    X(414, ort_status, GetTensorElementTypeAndShapeDataReference, const ort_value *, int *, const int64_t **, size_t *)

/* The same for OrtEpApi. */
#define ORT_PROVIDER_FUNCTIONS(X) \
    X(0, ort_status, CreateEpDevice, ort_factory *, const ort_hardware *, const ort_pairs *notes, const ort_pairs *options, ort_device **) \
    X(2, ort_status, EpGraphSupportInfo_AddNodesToFuse, ort_claims *, const ort_node *const *, size_t, const ort_fusion *) \
    X(5, ort_status, EpDevice_AddAllocatorInfo, ort_device *, const ort_memory_info *) \
    X(6, const ort_memory *, MemoryInfo_GetMemoryDevice, const ort_memory_info *) \
    X(7, const ort_memory *, Value_GetMemoryDevice, const ort_value *) \
    X(9, int, MemoryDevice_GetDeviceType, const ort_memory *) \
    X(10, int, MemoryDevice_GetMemoryType, const ort_memory *) \
    X(11, uint32_t, MemoryDevice_GetVendorId, const ort_memory *) \
    X(12, uint32_t, MemoryDevice_GetDeviceId, const ort_memory *) \
    X(16, ort_status, CreateHardwareDevice, int type, uint32_t vendor, uint32_t index, const char *vendor_name, const ort_pairs *notes, ort_hardware **) \
    X(17, void, ReleaseHardwareDevice, ort_hardware *)
// clang-format on

typedef struct ort_functions {
#define ORT_POINTER(place, result, name, ...) result (*(name))(__VA_ARGS__);
    ORT_FUNCTIONS(ORT_POINTER)
    ORT_PROVIDER_FUNCTIONS(ORT_POINTER)
#undef ORT_POINTER
    long release; /* 27 for 1.27 */
} ort_functions;

extern ort_functions ort;

typedef struct ort_entry {
    void *const *(*functions)(uint32_t version); /* NULL if it is older than that */
    const char *(*version)(void);
} ort_entry;

/* ---- What the library exports ---- */

TERCEL_API ort_status CreateEpFactories(const char *name, const ort_entry *entry,
                                        const ort_logger *logger, ort_factory **factories,
                                        size_t room, size_t *count);
TERCEL_API ort_status ReleaseEpFactory(ort_factory *factory);
TERCEL_API ort_status RegisterCustomOps(ort_options *options, const ort_entry *entry);
