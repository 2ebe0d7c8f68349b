/* The walks that make a batch free, and what follows them. */
#include "tools/edit/free_batch.h"

typedef struct freeing {
    tc_edit *edit;
    tc_shape *shapes; /* by input; of negative rank for those without the batch */
    int64_t old_batch;
    tc_batch_layout *layouts; /* once a walk has passed */
} freeing;

static void set_batch(const freeing *f, int64_t batch) {
    for (size_t i = 0; i < f->edit->document.graph->inputs.count; i++) f->shapes[i].dims[0] = batch;
}

static tc_status declare_batch(const freeing *f, int64_t batch) {
    set_batch(f, batch);
    return tc_redeclare_inputs(f->edit->document.graph, f->shapes);
}

static tc_status note_layouts(freeing *f, const tc_resizing *r) {
    TC_NEW(f->layouts, &f->edit->scratch, r->graph->value_count);
    TC_FOR_NODES (node, r->graph)
        for (size_t i = 0; i < node->output_count; i++) {
            const tc_value *value = node->outputs[i];
            if (!tc_holds_images(r, value)) continue;
            f->layouts[value->id] = (tc_batch_layout){
                .rounds = tc_trail_of(r, value).rounds,
                .item_bytes = tc_bytes(tc_inferred(&r->before, value)) / (size_t)f->old_batch};
        }
    return TERCEL_OK;
}

/* Succeeds if the walk has passed, or if what stopped it has been mended. */
static tc_status walk_once(freeing *f, tc_pool *pool) {
    enum { UNUSUAL_BATCH = 7 }; /* which few other sizes equal */
    tc_resize_step step = {.scratch = pool,
                           .old_batch = f->old_batch,
                           .new_batch = f->old_batch == UNUSUAL_BATCH ? 11 : UNUSUAL_BATCH,
                           .frees_batch = true,
                           .opset = tc_opset_version(&f->edit->document, "")};
    tc_resizing r = {.step = &step, .graph = f->edit->document.graph};
    TC_TRY(declare_batch(f, f->old_batch));
    set_batch(f, step.new_batch);
    const tc_status status = tc_walk_resizing(&r, f->shapes);
    if (status == TERCEL_OK) return note_layouts(f, &r);
    bool adapted = false;
    if (status == TERCEL_ERROR_INVALID && r.current)
        TC_TRY(tc_node_blame(r.current, tc_adapt_to_batch(&r, r.current, &adapted)));
    return adapted ? TERCEL_OK : status;
}

static tc_status walk_until_passed(freeing *f) {
    enum { MOST_WALKS = 2000 };
    for (int walks = 0; !f->layouts; walks++) {
        if (walks == MOST_WALKS)
            return TC_UNSUPPORTED("more than %d of its nodes would have to change", MOST_WALKS);
        if (tc_is_raised(f->edit->document.graph->settings->cancel))
            return TC_FAIL(TERCEL_ERROR_CANCELLED, "the edit was cancelled");
        tc_pool pool = {.allocator = f->edit->scratch.allocator};
        const tc_status status = walk_once(f, &pool);
        tc_pool_free(&pool);
        TC_TRY(status);
    }
    return TERCEL_OK;
}

static tc_status declare_free(const freeing *f, const char *name) {
    tc_graph *graph = f->edit->document.graph;
    set_batch(f, -1);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tc_value *input = graph->inputs.items[i];
        const char *names[TC_MAX_RANK] = {name};
        for (int k = 1; k < f->shapes[i].rank; k++) names[k] = input->declared->dim_names[k];
        if (f->shapes[i].rank > 0)
            TC_TRY(tc_declare(graph, input, input->declared->type, &f->shapes[i], names));
    }
    return tc_redeclare_outputs(f->edit, true);
}

/* A batch that was declared free by hand may still be hard-coded inside, as 1. */
static tc_status make_free(freeing *f) {
    tc_graph *graph = f->edit->document.graph, *original;
    const tercel_port *leader = graph->inputs.items[0]->declared;
    f->old_batch = TC_MAX(leader->shape[0], 1);
    TC_TRY(tc_graph_copy_to(&f->edit->scratch, graph->settings, graph, &original));
    TC_TRY(walk_until_passed(f));
    TC_TRY(declare_free(f, *leader->dim_names[0] ? leader->dim_names[0] : "batch"));
    return tc_verify_free_batch(f->edit, original, f->old_batch, f->layouts);
}

tc_status tc_edit_make_batch_free(tc_edit *edit) {
    freeing f = {.edit = edit};
    TC_TRY(tc_shapes_with_batch(edit, 1, &f.shapes));
    const tc_status status = make_free(&f);
    if (status != TERCEL_OK) tc_message_prefix("the batch cannot be made free");
    if (status == TERCEL_ERROR_INVALID)
        tc_message_append("; export the model again with a dynamic batch");
    return status;
}
