/* Gives each output a role: first by its shape, then by its node, then by its name. */
#include "tools/accuracy/detections.h"

#include <string.h>

/* The evidence that an output has a role. */
enum { NONE, BY_SHAPE, BY_NAME, BY_USUAL_NAME, BY_PRODUCER };

enum { MOST_KEYPOINT_NUMBERS = 3 };

static bool has_any(const char *name, const char *const *parts) {
    for (; *parts; parts++)
        if (strcasestr(name, *parts)) return true;
    return false;
}

bool tc_has_row_for_each_box(const tc_tensor *tensor, const tc_tensor *boxes) {
    const int leading = boxes->shape.rank - 1;
    return tc_type_is(tensor->type, TC_SCALARS) && tensor->shape.rank >= leading &&
           memcmp(tensor->shape.dims, boxes->shape.dims, (size_t)leading * sizeof(int64_t)) == 0;
}

static bool shape_suits(tercel_role role, const tc_tensor *tensor, const tc_tensor *boxes) {
    const tc_shape *shape = &tensor->shape;
    const bool is_real = tc_type_is(tensor->type, TC_REALS);
    if (role == TERCEL_ROLE_BOXES)
        return is_real && (shape->rank == 2 || shape->rank == 3) &&
               tc_shape_last(shape) == TC_CORNERS;
    if (role == TERCEL_ROLE_COUNTS)
        return tc_type_is(tensor->type, TC_SCALARS) &&
               tc_count(tensor) == (boxes->shape.rank == 3 ? boxes->shape.dims[0] : 1);
    if (!tc_has_row_for_each_box(tensor, boxes)) return false;
    const int extra = shape->rank - (boxes->shape.rank - 1);
    if (role == TERCEL_ROLE_MASKS)
        return extra == 2 || (extra == 3 && shape->dims[shape->rank - 3] == 1);
    return (role == TERCEL_ROLE_CLASSES || is_real) &&
           (extra == 0 || (extra == 1 && tc_shape_last(shape) == 1));
}

static int evidence_for(tercel_role role, const tercel_port *port, const tc_tensor *tensor) {
    static const char *const names[TC_ROLE_COUNT][4] = {
        [TERCEL_ROLE_COUNTS] = {"num", "count", "valid"},
        [TERCEL_ROLE_BOXES] = {"box", "dets"},
        [TERCEL_ROLE_SCORES] = {"score", "conf"},
        [TERCEL_ROLE_CLASSES] = {"class", "label", "cls"},
        [TERCEL_ROLE_MASKS] = {"mask"}};
    static const char *const decoys[] = {"raw",      "anchor", "indices", "index",
                                         "proposal", "logit",  NULL};
    /* The plugins' outputs come in the order of the roles. Their fifth holds indices. */
    if (strstr(port->producer, "NMS"))
        return role != TERCEL_ROLE_MASKS && TERCEL_ROLE_COUNTS + port->producer_output == role
                   ? BY_PRODUCER
                   : NONE;
    if (has_any(port->name, decoys)) return NONE;
    if (has_any(port->name, names[role]))
        return strstr(port->name, "det") ? BY_USUAL_NAME : BY_NAME;
    for (int other = 0; other < TC_ROLE_COUNT; other++)
        if (has_any(port->name, names[other])) return NONE;
    /* A row of keypoints has x, y and perhaps a score. No mask is so narrow. */
    if (role == TERCEL_ROLE_MASKS && tc_shape_last(&tensor->shape) <= MOST_KEYPOINT_NUMBERS)
        return NONE;
    const bool wants_integers = role == TERCEL_ROLE_COUNTS || role == TERCEL_ROLE_CLASSES;
    return wants_integers == tc_type_is(tensor->type, TC_INTEGERS) ? BY_SHAPE : NONE;
}

/* The output with the best evidence, unless shapes are all there is and several suit. */
static int choose(const tc_results *results, tercel_role role, tc_roles *roles) {
    int best = NONE;
    size_t rivals = 0;
    for (size_t i = 0; i < results->count; i++) {
        const tc_tensor *tensor = &results->tensors[i];
        bool taken = false;
        for (int other = 0; other < TC_ROLE_COUNT; other++) taken |= roles->of[other] == tensor;
        if (taken || !shape_suits(role, tensor, roles->of[TERCEL_ROLE_BOXES])) continue;
        const int evidence = evidence_for(role, results->ports[i], tensor);
        rivals += evidence == BY_SHAPE;
        if (evidence <= best) continue;
        best = evidence;
        roles->of[role] = tensor;
    }
    if (best != BY_SHAPE || rivals == 1) return best;
    roles->of[role] = NULL;
    return NONE;
}

/* YOLO's end-to-end exports: one output whose rows are a box, a score and a class. */
static bool is_packed(const tc_results *results, const tc_document *document) {
    const tc_tensor *only = results->tensors;
    if (results->count != 1 || !tc_type_is(only->type, TC_REALS) || only->shape.rank != 3 ||
        only->shape.dims[2] != TC_PACKED_COLUMNS || (!only->data && tc_count(only)))
        return false;
    bool scored = tc_find_metadata(document, "names") != NULL;
    for (int64_t at = TC_CORNERS; at < tc_count(only); at += TC_PACKED_COLUMNS) {
        const double score = tc_real_at(only, at), class_index = tc_real_at(only, at + 1);
        if (!(score >= 0 && score <= 1) || class_index != floor(class_index)) return false;
        scored |= score > 0 && score < 1;
    }
    return scored;
}

static bool metadata_is(const tc_document *document, const char *key, const char *value) {
    const char *found = tc_find_metadata(document, key);
    return found && strcmp(found, value) == 0;
}

/* Beside an angle, the four numbers of a box are not its corners. */
static bool has_angles(const tc_results *results, const tc_tensor *boxes) {
    static const char *const names[] = {"angle", "theta", "rotation", NULL};
    for (size_t i = 0; i < results->count; i++)
        if (shape_suits(TERCEL_ROLE_SCORES, &results->tensors[i], boxes) &&
            has_any(results->ports[i]->name, names))
            return true;
    return false;
}

/* A pipeline of `edit --preset` leaves its masks as the model gave them, not one for each box. */
static bool masks_need_assembly(const tc_results *results) {
    static const char *const names[] = {"mask_rows", "mask_terms", NULL};
    for (size_t i = 0; i < results->count; i++)
        if (has_any(results->ports[i]->name, names)) return true;
    return false;
}

tc_roles tc_find_roles(const tc_results *results, const tc_document *document) {
    tc_roles roles = {0};
    const int box_evidence = choose(results, TERCEL_ROLE_BOXES, &roles);
    if (box_evidence == NONE) {
        if (metadata_is(document, "task", "obb") || !is_packed(results, document)) return roles;
        roles.of[TERCEL_ROLE_PACKED] = results->tensors;
        roles.centres = metadata_is(document, "head", "RTDETRDecoder");
        return roles;
    }
    if (has_angles(results, roles.of[TERCEL_ROLE_BOXES])) return (tc_roles){0};
    const int score_evidence = choose(results, TERCEL_ROLE_SCORES, &roles);
    const int class_evidence = choose(results, TERCEL_ROLE_CLASSES, &roles);
    /* Two nameless float outputs could be anything; a third of integers decides it. */
    if (score_evidence == NONE || (box_evidence == BY_SHAPE && class_evidence == NONE))
        return (tc_roles){0};
    choose(results, TERCEL_ROLE_COUNTS, &roles);
    if (!masks_need_assembly(results)) choose(results, TERCEL_ROLE_MASKS, &roles);
    return roles;
}
