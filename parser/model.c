/* The model message, and telling users what a file is when it is not one. */
#include "engine/graph/catalog.h"
#include "parser/scope.h"

#include <string.h>

static const struct lookalike {
    const char *signature;
    size_t offset;
    const char *diagnosis;
} lookalikes[] = {
    {"version https://git-lfs", 0, "a Git LFS pointer; fetch the model with `git lfs pull`"},
    {"ptrt", 0, "a TensorRT engine; use the ONNX file that it was built from"},
    {"ftrt", 0, "a TensorRT engine; use the ONNX file that it was built from"},
    {"\x80\x02", 0, "a Python pickle, such as a PyTorch checkpoint; export it to ONNX"},
    {"\x89HDF", 0, "an HDF5 file, such as a Keras model; convert it with tf2onnx"},
    {"TFL3", 4, "a TensorFlow Lite model; convert it with tf2onnx"},
    {"ORTM", 4, "in ONNX Runtime's own format; use the ONNX file that it was made from"},
    {"\x1f\x8b", 0, "compressed with gzip; unpack it first"},
    {"\x89PNG", 0, "a PNG picture"},
    {"\xff\xd8\xff", 0, "a JPEG picture"},
};

static bool is_markup(tc_span bytes) {
    static const char blanks_and_byte_order_mark[] = " \t\r\n\xef\xbb\xbf";
    size_t at = 0;
    while (at < bytes.len && bytes.data[at] && strchr(blanks_and_byte_order_mark, bytes.data[at]))
        at++;
    return at < bytes.len && bytes.data[at] == '<';
}

/* Replaces the message of a failed unpacking if the bytes are recognisably something else. */
static tc_status diagnose(tc_extent model, tc_status status) {
    if (status != TERCEL_ERROR_INVALID) return status;
    uint8_t head[1024];
    const tc_span bytes = {TC_MIN(model.size, sizeof head), head};
    TC_TRY(tc_read_extent(tc_extent_part(model, 0, bytes.len), head));
    if (bytes.len == 0) return TC_INVALID("not an ONNX model: it is empty");
    for (size_t i = 0; i < TC_COUNT(lookalikes); i++) {
        const struct lookalike *l = &lookalikes[i];
        const size_t length = strlen(l->signature);
        if (bytes.len >= l->offset + length &&
            memcmp(bytes.data + l->offset, l->signature, length) == 0)
            return TC_INVALID("not an ONNX model: it is %s", l->diagnosis);
    }
    TC_REQUIRE(!is_markup(bytes),
               "not an ONNX model: it is an HTML page; download the raw file instead");
    return status;
}

int64_t tc_opset_version(const tc_document *document, const char *domain) {
    for (size_t i = 0; i < document->opsets.count; i++)
        if (strcmp(document->opsets.items[i].domain, domain) == 0)
            return document->opsets.items[i].version;
    return 0;
}

/* Of a domain that is imported twice, ONNX takes the highest version. The first `fixed` domains
 * keep theirs. */
static tc_status add_opset(tc_reader *reader, tc_opset opset, size_t fixed) {
    enum { MOST_DOMAINS = 1024 }; /* they are searched one by one */
    tc_document *document = reader->document;
    for (size_t i = 0; i < document->opsets.count; i++) {
        tc_opset *known = &document->opsets.items[i];
        if (strcmp(known->domain, opset.domain) != 0) continue;
        if (i >= fixed) known->version = TC_MAX(known->version, opset.version);
        return TERCEL_OK;
    }
    if (document->opsets.count == MOST_DOMAINS)
        return TC_FAIL(TERCEL_ERROR_LIMIT, "the model imports more than %d domains", MOST_DOMAINS);
    TC_TRY(tc_keep_text(reader, opset.domain, &opset.domain));
    TC_PUSH(reader->pool, &document->opsets, opset);
    return TERCEL_OK;
}

static tc_status add_opsets(tc_reader *reader, Onnx__Opset *const *opsets, size_t count,
                            size_t fixed) {
    for (size_t i = 0; i < count; i++) {
        const tc_opset opset = {tc_plain_domain(opsets[i]->domain), opsets[i]->version};
        if (opset.version > 0) TC_TRY(add_opset(reader, opset, fixed));
    }
    for (size_t i = 0; i < count; i++) {
        const char *domain = tc_plain_domain(opsets[i]->domain);
        if (tc_newest_opset(domain) && !tc_opset_version(reader->document, domain))
            return tc_refuse_opset(domain, opsets[i]->version);
    }
    return TERCEL_OK;
}

static tc_status read_imports(tc_reader *reader, const Onnx__Model *model) {
    TC_TRY(add_opsets(reader, model->opset_import, model->n_opset_import, 0));
    if (model->n_opset_import == 0) {
        TC_REQUIRE(model->ir_version < 3, "the model imports no opset; the file may be truncated");
        TC_PUSH(reader->pool, &reader->document->opsets, ((tc_opset){"", 1}));
    }
    const size_t own_count = reader->document->opsets.count;
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__Function *function = model->functions[i];
        const char *key =
            tc_function_key(&reader->scratch, function->domain, function->name, function->overload);
        TC_TRY_MEMORY(key);
        TC_TRY(tc_names_set(&reader->functions, &reader->scratch, key, function));
        TC_TRY(add_opsets(reader, function->opset_import, function->n_opset_import, own_count));
    }
    return TERCEL_OK;
}

static tc_status read_description(tc_reader *reader, const Onnx__Model *model) {
    tc_document *document = reader->document;
    document->ir_version = model->ir_version;
    document->model_version = model->model_version;
    TC_TRY(tc_keep_text(reader, model->producer_name, &document->producer_name));
    TC_TRY(tc_keep_text(reader, model->producer_version, &document->producer_version));
    TC_TRY(tc_keep_text(reader, model->domain, &document->domain));
    TC_TRY(tc_keep_text(reader, model->doc_string, &document->doc_string));
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        tc_metadata entry;
        TC_TRY(tc_keep_text(reader, model->metadata_props[i]->key, &entry.key));
        TC_TRY(tc_keep_text(reader, model->metadata_props[i]->value, &entry.value));
        TC_PUSH(reader->pool, &document->metadata, entry);
    }
    return TERCEL_OK;
}

static tc_status unpack_model(tc_reader *reader, Onnx__Model **model, tc_spans *graphs) {
    tc_span bytes;
    TC_TRY(tc_outline_model(reader, &bytes));
    TC_TRY(tc_count_nodes_ahead(reader, bytes));
    TC_TRY(tc_unpack_around(&reader->scratch, &onnx__model__descriptor, bytes, "graph", NULL,
                            graphs, model));
    TC_REQUIRE(graphs->count == 1, "the data is truncated or not ONNX: it holds %zu graphs",
               graphs->count);
    return TERCEL_OK;
}

static tc_status read_model(tc_reader *reader) {
    Onnx__Model *model = NULL;
    tc_spans graphs = {0};
    const tc_status status = unpack_model(reader, &model, &graphs);
    if (status != TERCEL_OK) return diagnose(reader->model, status);
    TC_TRY(read_description(reader, model));
    TC_TRY(read_imports(reader, model));
    tc_scope scope = {.reader = reader, .prefix = ""};
    TC_TRY(tc_read_graph(&scope, graphs.items[0]));
    reader->document->graph = scope.graph;
    TC_REQUIRE(scope.graph->sink->input_count > 0, "the model has no outputs");
    return tc_finish_archive(reader);
}

static tc_reader start_reading(tc_pool *pool, const tc_settings *settings, tc_document *document) {
    if (document) *document = (tc_document){0};
    return (tc_reader){.pool = pool,
                       .scratch = {.allocator = settings->allocator},
                       .settings = settings,
                       .document = document};
}

/* A file that changed is the cause of whatever else went wrong. */
static tc_status finish_reading(tc_reader *reader, tc_status status) {
    const tc_status files = tc_check_files(reader);
    tc_pool_free(&reader->scratch);
    return files == TERCEL_OK ? status : files;
}

tc_status tc_parse_file(tc_pool *pool, const tc_settings *settings, const char *path,
                        tc_purpose purpose, tc_document *document) {
    tc_reader reader = start_reading(pool, settings, document);
    reader.keeps_notes = purpose == TC_TO_EDIT;
    const tc_status status = tc_open_model_file(&reader, path);
    return finish_reading(&reader, status == TERCEL_OK ? read_model(&reader) : status);
}

tc_status tc_parse_memory(tc_pool *pool, const tc_settings *settings, const void *bytes,
                          size_t size, tc_document *document) {
    tc_reader reader = start_reading(pool, settings, document);
    const tc_status status = tc_open_model_memory(&reader, bytes, size);
    return finish_reading(&reader, status == TERCEL_OK ? read_model(&reader) : status);
}

tc_status tc_parse_tensor(tc_pool *pool, const tc_settings *settings, const void *bytes,
                          size_t size, tc_tensor *tensor, const char **name) {
    tc_reader reader = start_reading(pool, settings, NULL);
    return finish_reading(&reader,
                          tc_read_tensor(&reader, (tc_span){size, (void *)bytes}, tensor, name));
}
