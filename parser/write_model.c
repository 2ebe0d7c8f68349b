/* Writes the model message. */
#include "parser/writer.h"

/* The first in which initializers need not be listed as inputs. */
enum { OLDEST_IR_VERSION = 4 };

static char *unless_empty(const char *text) {
    return *text ? (char *)text : NULL;
}

static tc_status write_opsets(tc_writer *writer, Onnx__Model *model) {
    Onnx__Opset *opsets;
    model->n_opset_import = writer->imports.opsets.count;
    TC_NEW(opsets, writer->pool, model->n_opset_import);
    TC_NEW(model->opset_import, writer->pool, model->n_opset_import);
    for (size_t i = 0; i < model->n_opset_import; i++) {
        onnx__opset__init(model->opset_import[i] = &opsets[i]);
        opsets[i].domain = (char *)writer->imports.opsets.items[i].domain;
        opsets[i].has_version = true;
        opsets[i].version = writer->imports.opsets.items[i].version;
    }
    return TERCEL_OK;
}

static tc_status write_description(tc_pool *pool, const tc_document *document, Onnx__Model *model) {
    model->has_ir_version = true;
    model->ir_version = TC_MAX(document->ir_version, OLDEST_IR_VERSION);
    model->has_model_version = document->model_version != 0;
    model->model_version = document->model_version;
    model->producer_name = unless_empty(document->producer_name);
    model->producer_version = unless_empty(document->producer_version);
    model->domain = unless_empty(document->domain);
    model->doc_string = unless_empty(document->doc_string);
    model->n_metadata_props = document->metadata.count;
    return tc_write_entries(pool, document->metadata.items, document->metadata.count,
                            &model->metadata_props);
}

tc_status tc_write_model(tc_pool *pool, const tc_document *document, tc_data_file *data,
                         tc_span *bytes) {
    tc_writer writer = {pool, data};
    Onnx__Model model = ONNX__MODEL__INIT;
    for (size_t i = 0; i < document->opsets.count; i++)
        TC_PUSH(pool, &writer.imports.opsets, document->opsets.items[i]);
    model.has_graph = true;
    TC_TRY(tc_write_graph(&writer, document->graph, &model.graph));
    TC_TRY(write_opsets(&writer, &model));
    TC_TRY(write_description(pool, document, &model));
    return tc_pack(&writer, &model, bytes);
}

tc_status tc_write_memory(tc_pool *pool, const tc_document *document, tercel_string *bytes) {
    tc_span packed;
    TC_TRY(tc_write_model(pool, document, NULL, &packed));
    *bytes = (tercel_string){(char *)packed.data, packed.len};
    return TERCEL_OK;
}
