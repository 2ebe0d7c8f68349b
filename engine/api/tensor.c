/* Public tensors: to and from the engine's own, conversion and decoding. */
#include "engine/api/handles.h"

const char *tercel_version(void) {
    return TERCEL_VERSION;
}

const char *tercel_last_error(void) {
    return tc_message_buffer();
}

const char *tercel_type_name(tercel_type type) {
    return tc_type_name(type);
}

size_t tercel_type_size(tercel_type type) {
    return tc_type_size(type);
}

size_t tercel_tensor_count(const tercel_tensor *tensor) {
    size_t count = tensor ? 1 : 0;
    for (size_t i = 0; count && i < tensor->rank; i++) count *= (size_t)tensor->shape[i];
    return count;
}

tc_status tc_import_header(const tercel_tensor *theirs, size_t max_bytes, tc_tensor *tensor,
                           tercel_memory *memory) {
    TC_REQUIRE_ARGUMENT(theirs, "the tensor is NULL");
    tercel_tensor view;
    TC_TRY(tc_read_sized("tercel_tensor", theirs, &view, sizeof view));
    TC_REQUIRE_ARGUMENT(view.rank == 0 || view.shape, "the tensor's shape is NULL");
    TC_REQUIRE_ARGUMENT(view.type == TERCEL_UNDEFINED || tc_type_size(view.type), "unknown type %d",
                        view.type);
    TC_REQUIRE_ARGUMENT((unsigned)view.memory <= TERCEL_DEVICE, "unknown kind of memory %d",
                        view.memory);
    const bool holds_pointers = tc_type_is(view.type, TC_STRINGS | TC_CONTAINERS);
    TC_REQUIRE_ARGUMENT(view.memory == TERCEL_HOST || !holds_pointers,
                        "a %s must be in host memory", tc_type_name(view.type));
    const size_t alignment =
        tc_type_size(view.type) / (tc_type_is(view.type, TC_COMPLEX | TC_STRINGS) ? 2 : 1);
    TC_REQUIRE_ARGUMENT((uintptr_t)view.data % TC_MAX(alignment, 1) == 0,
                        "%s data must be aligned to %zu bytes", tc_type_name(view.type), alignment);
    *tensor = (tc_tensor){view.type, .data = (void *)view.data};
    *memory = view.memory;
    for (size_t i = 0; i < view.rank; i++) TC_TRY(tc_shape_append(&tensor->shape, view.shape[i]));
    TC_REQUIRE_ARGUMENT(!tc_type_is(view.type, TC_CONTAINERS) || view.rank == 1,
                        "a %s must have rank 1", tc_type_name(view.type));
    TC_REQUIRE_ARGUMENT(view.type != TERCEL_MAP || view.shape[0] == 2,
                        "a map must have two elements: its keys and its values");
    return tc_tensor_check(tensor, max_bytes);
}

static tc_status import_members(tc_pool *pool, const tercel_limits *limits, size_t depth,
                                tc_tensor *tensor) {
    TC_REQUIRE_ARGUMENT(tensor->data || tc_bytes(tensor) == 0, "its data is NULL");
    if (!tc_type_is(tensor->type, TC_CONTAINERS)) return TERCEL_OK;
    if (depth > limits->nesting)
        return TC_FAIL(TERCEL_ERROR_LIMIT, "containers are nested more than %zu deep",
                       limits->nesting);
    const tercel_tensor *const *theirs = tensor->data;
    const size_t count = (size_t)tc_count(tensor);
    tc_tensor *members, **pointers;
    TC_NEW(members, pool, count);
    TC_NEW(pointers, pool, count);
    for (size_t i = 0; i < count; i++) {
        tercel_memory memory;
        TC_TRY(tc_import_header(theirs[i], limits->tensor_bytes, &members[i], &memory));
        TC_REQUIRE_ARGUMENT(memory == TERCEL_HOST, "a container's members must be in host memory");
        TC_TRY(import_members(pool, limits, depth + 1, &members[i]));
        pointers[i] = &members[i];
    }
    tensor->data = pointers;
    return TERCEL_OK;
}

tc_status tc_import_members(tc_pool *pool, const tercel_limits *limits, tc_tensor *tensor) {
    return import_members(pool, limits, 0, tensor);
}

tc_status tc_export_tensor(tc_pool *pool, const tc_tensor *tensor, tercel_tensor *view) {
    *view = (tercel_tensor){TERCEL_INIT(tercel_tensor),  .type = tensor->type,
                            .memory = TERCEL_HOST,       .rank = (size_t)tensor->shape.rank,
                            .shape = tensor->shape.dims, .data = tensor->data};
    if (!tc_type_is(tensor->type, TC_CONTAINERS)) return TERCEL_OK;
    const tc_tensor *const *ours = tensor->data;
    const size_t count = (size_t)tc_count(tensor);
    tercel_tensor *members, **pointers;
    TC_NEW(members, pool, count);
    TC_NEW(pointers, pool, count);
    for (size_t i = 0; i < count; i++) {
        TC_TRY(tc_export_tensor(pool, ours[i], &members[i]));
        pointers[i] = &members[i];
    }
    view->data = pointers;
    return TERCEL_OK;
}

tercel_status tercel_tensor_convert(const tercel_tensor *tensor, tercel_type type,
                                    void *converted) {
    tc_tensor source;
    tercel_memory memory;
    TC_TRY(tc_import_header(tensor, SIZE_MAX, &source, &memory));
    TC_REQUIRE_ARGUMENT(memory == TERCEL_HOST, "only a tensor in host memory can be converted");
    TC_REQUIRE_ARGUMENT(tc_type_is(source.type, TC_SCALARS) && tc_type_is(type, TC_SCALARS),
                        "cannot convert %s to %s", tc_type_name(source.type), tc_type_name(type));
    TC_REQUIRE_ARGUMENT(tc_count(&source) == 0 || (source.data && converted), "the data is NULL");
    tc_convert(source.type, source.data, type, converted, tc_count(&source));
    return TERCEL_OK;
}

typedef struct decoded {
    tercel_tensor view; /* first, so that the caller's pointer finds the pool */
    tc_tensor tensor;
    tc_pool *pool;
} decoded;

static tc_status decode(tc_pool *pool, const tc_settings *settings, const void *bytes, size_t size,
                        const tercel_tensor **tensor, const char **name) {
    decoded *d;
    TC_NEW(d, pool, 1);
    d->pool = pool;
    TC_TRY(tc_parse_tensor(pool, settings, bytes, size, &d->tensor, name));
    TC_TRY(tc_export_tensor(pool, &d->tensor, &d->view));
    *tensor = &d->view;
    return TERCEL_OK;
}

tercel_status tercel_tensor_decode(const void *bytes, size_t size, const tercel_tensor **tensor,
                                   const char **name) {
    TC_REQUIRE_POINTER(tensor);
    *tensor = NULL;
    TC_REQUIRE_ARGUMENT(bytes || size == 0, "the bytes are NULL");
    tc_pool *pool;
    const tc_settings *settings;
    TC_TRY(tc_settings_open(NULL, tc_builtin_catalog(), &pool, &settings));
    const tc_status status = decode(pool, settings, bytes, size, tensor, name);
    if (status != TERCEL_OK) tc_pool_free(pool);
    return status;
}

void tercel_tensor_free(const tercel_tensor *tensor) {
    if (tensor) tc_pool_free(((const decoded *)tensor)->pool);
}
