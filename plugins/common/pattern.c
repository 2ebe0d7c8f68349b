/* Interprets a pattern's text while walking back from a value. Rules are not recursive, so the
 * pattern bounds the work, whatever the graph. */
#include "plugins/common/pattern.h"

#include "engine/graph/attributes.h"
#include "plugins/common/origin.h"

static const char *const IDIOMS[] = {
    "float(x) = Cast(x, to=1)", "integer(x) = Cast(x, to=7)", "list(x) = Unsqueeze(x, [0])",
    "dim(x, k) = Gather(Shape(x), k)", "size(x, k) = list(dim(x, k))",
    "zeros(shape) = ConstantOfShape(shape)", "ones_like(x) = ConstantOfShape(Shape(x), value=1)",
    /* Tensor.expand() turns each size of -1 into 1. */
    "expand(x, shape) = Expand(x, shape | or_ones(Reshape(shape, [-1])))",
    "or_ones(s) = Where(Equal(s, Mul(ones_like(s), -1)), ones_like(s), s)",
    "resize(x, to, how) = Resize(x, [], [], Concat(Slice(Shape(x), [0], [2], [0]), to), mode=how)",
    NULL};

/* A star is for attributes that binding has made inputs, or that no pattern's result depends on.
 * An attribute that is not listed must be in both the pattern and the node, or in neither. */
static const struct {
    tc_op_id op;
    const char *attributes;
} DEFAULTS[] = {
    {TC_ONNX_ArgMax, "select_last_index=0"},
    {TC_ONNX_Cast, "saturate=1"},
    {TC_ONNX_Clip, "min=*, max=*"},
    {TC_ONNX_Concat, "axis=0"},
    {TC_ONNX_ConstantOfShape, "value=0"},
    {TC_ONNX_Gather, "axis=0"},
    {TC_ONNX_Mod, "fmod=0"},
    {TC_ONNX_Reshape, "allowzero=0"},
    {TC_ONNX_Resize, "coordinate_transformation_mode=half_pixel, cubic_coeff_a=-0.75, "
                     "exclude_outside=0, antialias=0, nearest_mode=*, extrapolation_value=*"},
    {TC_ONNX_ScatterElements, "axis=0, reduction=none"},
    {TC_ONNX_ScatterND, "reduction=none"},
    {TC_ONNX_Split, "split=*"},
    {TC_ONNX_Squeeze, "axes=*"},
    {TC_ONNX_Unsqueeze, "axes=*"},
};

/* One use of a rule. Its arguments are text, which is read in the scope that they came from. */
typedef struct scope {
    tc_phrase parameters, arguments;
    const struct scope *caller;
} scope;

/* If `*word` is a parameter, makes it the argument and moves to that one's scope. */
static bool take_argument(const scope **s, tc_phrase *word) {
    if (!*s) return false;
    for (scope rest = **s; rest.parameters.length;) {
        const tc_phrase argument = tc_take_until(&rest.arguments, ',');
        if (!tc_phrases_equal(tc_take_until(&rest.parameters, ','), *word)) continue;
        *word = argument;
        *s = rest.caller;
        return true;
    }
    return false;
}

/* ---- Numbers --------------------------------------------------------------------------------- */

/* strtod() would take its decimal point from the application's locale. */
static double number_of(tc_phrase digits) {
    uint64_t whole = 0, unit = 1;
    bool after_point = false;
    for (const char *c = digits.text; c < digits.text + digits.length; c++) {
        after_point |= *c == '.';
        if (*c == '.' || *c == '-') continue;
        whole = 10 * whole + (uint64_t)(*c - '0');
        if (after_point) unit *= 10;
    }
    return (*digits.text == '-' ? -1 : 1) * (double)whole / (double)unit;
}

static bool is_literal(tc_phrase phrase) {
    return strchr("[-0123456789", *phrase.text) != NULL;
}

static bool has_numbers(const tc_tensor *tensor, tc_phrase literal) {
    if (!tc_type_is(tensor->type, TC_SCALARS)) return false;
    if (*literal.text == '[') literal = (tc_phrase){literal.text + 1, literal.length - 2};
    int64_t i = 0;
    for (; literal.length && i < tc_count(tensor); i++)
        if (tc_real_at(tensor, i) != number_of(tc_take_until(&literal, ','))) return false;
    return literal.length == 0 && i == tc_count(tensor);
}

static bool match_literal(tc_phrase literal, const tc_value *value) {
    if (!value) return tc_phrase_is(literal, "[]");
    return value->constant && value->tensor.shape.rank == (*literal.text == '[') &&
           has_numbers(&value->tensor, literal);
}

/* ---- Attributes ------------------------------------------------------------------------------ */

/* What "a, b=1, c=2" gives that name; empty if nothing. */
static tc_phrase setting_in(tc_phrase list, tc_phrase name) {
    while (list.length) {
        tc_phrase item = tc_take_until(&list, ',');
        if (tc_phrases_equal(tc_take_until(&item, '='), name) && item.length) return item;
    }
    return list;
}

static tc_phrase default_of(const tc_node *node, tc_phrase name) {
    for (size_t i = 0; i < TC_COUNT(DEFAULTS); i++)
        if (tc_node_is(node, DEFAULTS[i].op))
            return setting_in(tc_phrase_of(DEFAULTS[i].attributes), name);
    return tc_phrase_of("");
}

static bool attribute_is(const tc_attribute *attribute, tc_phrase setting) {
    const tc_shape shape = TC_SHAPE((int64_t)attribute->count);
    if (tc_phrase_is(setting, "*")) return true;
    if (setting.length == 0) return false;
    switch (attribute->kind) {
    case TC_ATTRIBUTE_STRING: return tc_phrase_is(setting, attribute->strings->data);
    case TC_ATTRIBUTE_TENSOR: return has_numbers(attribute->tensor, setting);
    case TC_ATTRIBUTE_FLOAT: return *attribute->floats == number_of(setting);
    case TC_ATTRIBUTE_INT:
    case TC_ATTRIBUTE_INTS:
        return has_numbers(&(tc_tensor){TERCEL_INT64, shape, (void *)attribute->ints}, setting);
    default: return false;
    }
}

static bool match_setting(const scope *s, tc_phrase name, tc_phrase setting, const tc_node *node) {
    while (take_argument(&s, &setting)) continue;
    for (size_t i = 0; i < node->attribute_count; i++)
        if (tc_phrase_is(name, node->attributes[i].name))
            return attribute_is(&node->attributes[i], setting);
    return tc_phrases_equal(setting, default_of(node, name));
}

static bool others_are_defaults(tc_phrase arguments, const tc_node *node) {
    for (size_t i = 0; i < node->attribute_count; i++) {
        const tc_attribute *attribute = &node->attributes[i];
        const tc_phrase name = tc_phrase_of(attribute->name);
        if (!setting_in(arguments, name).length && !tc_attribute_never_matters(attribute->name) &&
            !attribute_is(attribute, default_of(node, name)))
            return false;
    }
    return true;
}

/* ---- Values ---------------------------------------------------------------------------------- */

static bool match_any(tc_matcher *m, const scope *s, tc_phrase alternatives, tc_value *value);

static bool match_node(tc_matcher *m, const scope *s, tc_phrase type, tc_phrase arguments,
                       const tc_node *node) {
    if (!node || node->op->domain != TC_DOMAIN_ONNX || !tc_phrase_is(type, node->op->name) ||
        node->output_count != 1)
        return false;
    size_t input = 0;
    bool any_attributes = false;
    for (tc_phrase rest = arguments; rest.length;) {
        tc_phrase setting = tc_take_until(&rest, ',');
        const tc_phrase head = tc_take_until(&setting, '=');
        if (tc_phrase_is(head, "*"))
            any_attributes = true;
        else if (setting.length ? !match_setting(s, head, setting, node)
                                : !match_any(m, s, head, tc_node_input(node, input++)))
            return false;
    }
    for (; input < node->input_count; input++)
        if (node->inputs[input]) return false;
    return any_attributes || others_are_defaults(arguments, node);
}

/* Folding makes a copy of a number for each use, as a scalar or as a list of one. */
static bool are_same(const tc_value *a, const tc_value *b) {
    const tc_tensor *x = &a->tensor, *y = &b->tensor;
    if (a == b) return true;
    if (!a->constant || !b->constant || x->type != y->type || !tc_type_is(x->type, TC_SCALARS))
        return false;
    const bool both_numbers = tc_count(x) == 1 && tc_count(y) == 1;
    return x->data && y->data && (both_numbers || tc_shape_equal(&x->shape, &y->shape)) &&
           memcmp(x->data, y->data, tc_bytes(x)) == 0;
}

static tc_value *value_of(const tc_matcher *m, tc_phrase name) {
    for (size_t i = 0; i < m->variable_count; i++)
        if (tc_phrases_equal(m->variables[i].name, name)) return m->variables[i].value;
    return NULL;
}

static bool match_variable(tc_matcher *m, tc_phrase name, tc_value *value) {
    const tc_value *bound = value_of(m, name);
    if (bound) return are_same(bound, value);
    if (m->variable_count == TC_MOST_VARIABLES) return false;
    m->variables[m->variable_count++] = (tc_variable){name, value};
    return true;
}

static bool find_rule(const char *const *rules, tc_phrase name, tc_phrase *parameters,
                      tc_phrase *body) {
    for (; *rules; rules++) {
        if (strncmp(*rules, name.text, name.length) != 0) continue;
        *body = tc_phrase_of(*rules);
        *parameters = tc_take_until(body, '=');
        if (tc_phrases_equal(tc_take_name(parameters), name)) return true;
    }
    return false;
}

static bool match_one(tc_matcher *m, const scope *s, tc_phrase term, tc_value *value) {
    if (take_argument(&s, &term)) return match_any(m, s, term, value);
    if (is_literal(term)) return match_literal(term, value);
    if (!value) return false;
    const tc_phrase name = tc_take_name(&term);
    scope inner = {.arguments = term, .caller = s};
    tc_phrase body;
    if (find_rule(m->rules, name, &inner.parameters, &body) ||
        find_rule(IDIOMS, name, &inner.parameters, &body))
        return match_any(m, &inner, body, value);
    return term.length ? match_node(m, s, name, term, value->producer)
                       : match_variable(m, name, value);
}

static bool match_any(tc_matcher *m, const scope *s, tc_phrase alternatives, tc_value *value) {
    const size_t bound_before = m->variable_count;
    value = tc_origin(m->loop, value);
    while (alternatives.length) {
        if (match_one(m, s, tc_take_until(&alternatives, '|'), value)) return true;
        m->variable_count = bound_before;
    }
    return false;
}

bool tc_matches(tc_matcher *m, tc_value *value, const char *pattern) {
    return match_any(m, NULL, tc_phrase_of(pattern), value);
}

tc_value *tc_bound(const tc_matcher *m, const char *variable) {
    return value_of(m, tc_phrase_of(variable));
}
