/* The algebra of sizes. */
#include "engine/bounds/sizes.h"

/* A detector with a branch for each of 90 classes needs a few hundred sizes. A sum can have a term
 * for each size before it, so the limit bounds their memory. */
enum { MOST_SIZES = 8192, DEEPEST_PROOF = 8 };

static tc_size *give_up(tc_sizes *s, tc_status status) {
    if (s->b->status == TERCEL_OK) s->b->status = status;
    return &s->failed;
}

static tc_size *too_complex(tc_sizes *s) {
    if (s->b->status != TERCEL_OK) return &s->failed;
    return give_up(s, TC_UNSUPPORTED("the arithmetic on its sizes cannot be followed"));
}

static bool add_product(int64_t *sum, int64_t a, int64_t b) {
    int64_t product;
    return !__builtin_mul_overflow(a, b, &product) && !__builtin_add_overflow(*sum, product, sum);
}

/* ---- Making sizes and atoms once ------------------------------------------------------------- */

static bool find_range(tc_size *size) {
    size->least = size->most = size->offset;
    for (size_t i = 0; i < size->term_count; i++) {
        const tc_term *t = &size->terms[i];
        const bool rises = t->factor > 0;
        if (!add_product(&size->least, t->factor, rises ? t->atom->least : t->atom->most) ||
            !add_product(&size->most, t->factor, rises ? t->atom->most : t->atom->least))
            return false;
    }
    return true;
}

static tc_size *intern(tc_sizes *s, tc_size size) {
    if (s->b->status != TERCEL_OK) return &s->failed;
    tc_digest parts = {0};
    TC_DIGEST_INTEGERS(&parts, size.offset);
    for (size_t i = 0; i < size.term_count; i++)
        TC_DIGEST_INTEGERS(&parts, (int64_t)size.terms[i].atom->age, size.terms[i].factor);
    tc_size *kept = tc_names_find_digest(&s->all, parts);
    if (kept) return kept;
    if (s->all.count == MOST_SIZES || !find_range(&size)) return too_complex(s);
    kept = tc_pool_copy(s->pool, &size, 1, sizeof size);
    if (kept && tc_names_set_digest(&s->all, s->pool, parts, kept) == TERCEL_OK) return kept;
    return give_up(s, TERCEL_ERROR_MEMORY);
}

tc_size *tc_size_fixed(tc_sizes *s, int64_t number) {
    return intern(s, (tc_size){.offset = number});
}

static tc_digest digest_of(const tc_atom *atom) {
    const int64_t a = (intptr_t)atom->a, b = (intptr_t)atom->b;
    tc_digest parts = {0};
    if (atom->kind == TC_ATOM_COUNT)
        TC_DIGEST_INTEGERS(&parts, atom->kind, (intptr_t)atom->value);
    else if (atom->kind == TC_ATOM_QUOTIENT)
        TC_DIGEST_INTEGERS(&parts, atom->kind, a, b);
    else
        TC_DIGEST_INTEGERS(&parts, atom->kind, TC_MIN(a, b), TC_MAX(a, b));
    return parts;
}

static tc_status find_atom(tc_sizes *s, tc_atom atom, tc_term **term) {
    const tc_digest parts = digest_of(&atom);
    TC_NEW(*term, s->pool, 1);
    **term = (tc_term){tc_names_find_digest(&s->atoms, parts), 1};
    if ((*term)->atom) return TERCEL_OK;
    atom.age = s->atoms.count;
    TC_TRY_MEMORY((*term)->atom = tc_pool_copy(s->pool, &atom, 1, sizeof atom));
    return tc_names_set_digest(&s->atoms, s->pool, parts, (*term)->atom);
}

static tc_size *size_of_atom(tc_sizes *s, tc_atom atom) {
    if (atom.least == atom.most) return tc_size_fixed(s, atom.least);
    tc_term *term;
    const tc_status status = find_atom(s, atom, &term);
    return status == TERCEL_OK ? intern(s, (tc_size){.terms = term, .term_count = 1})
                               : give_up(s, status);
}

tc_size *tc_size_counted(tc_sizes *s, tc_value *count, int64_t least, int64_t most,
                         tc_size *ceiling) {
    if (count->constant) return tc_size_fixed(s, tc_integer_at(&count->tensor, 0));
    return size_of_atom(s, (tc_atom){.kind = TC_ATOM_COUNT,
                                     .a = ceiling,
                                     .least = least,
                                     .most = ceiling ? TC_MIN(most, ceiling->most) : most,
                                     .value = count});
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

static bool is_older(const tc_term *a, const tc_term *b) {
    return a->atom->age < b->atom->age;
}

/* a + factor * b */
static tc_size *combine(tc_sizes *s, const tc_size *a, const tc_size *b, int64_t factor) {
    tc_term *terms = tc_pool_zeroed(s->pool, a->term_count + b->term_count, sizeof *terms);
    if (!terms) return give_up(s, TERCEL_ERROR_MEMORY);
    tc_size sum = {.offset = a->offset, .terms = terms};
    bool fits = add_product(&sum.offset, b->offset, factor);
    for (size_t i = 0, j = 0; i < a->term_count || j < b->term_count;) {
        const bool has_left = i < a->term_count, has_right = j < b->term_count;
        const bool takes_left = has_left && !(has_right && is_older(&b->terms[j], &a->terms[i]));
        tc_term term = takes_left ? a->terms[i++] : (tc_term){b->terms[j].atom};
        if (has_right && b->terms[j].atom == term.atom)
            fits &= add_product(&term.factor, b->terms[j++].factor, factor);
        if (term.factor) terms[sum.term_count++] = term;
    }
    return fits ? intern(s, sum) : too_complex(s);
}

tc_size *tc_size_add(tc_sizes *s, tc_size *a, tc_size *b) {
    return combine(s, a, b, 1);
}

tc_size *tc_size_subtract(tc_sizes *s, tc_size *a, tc_size *b) {
    return combine(s, a, b, -1);
}

tc_size *tc_size_scale(tc_sizes *s, tc_size *a, int64_t factor) {
    return combine(s, &(tc_size){0}, a, factor);
}

static int64_t common_factor(const tc_size *size) {
    int64_t a = size->offset;
    for (size_t i = 0; i < size->term_count; i++)
        for (int64_t b = size->terms[i].factor; b != 0;) {
            const int64_t rest = b == -1 ? 0 : a % b;
            a = b;
            b = rest;
        }
    return a == INT64_MIN ? 1 : a < 0 ? -a : a;
}

static tc_size *divide_exactly(tc_sizes *s, const tc_size *a, int64_t divisor) {
    tc_term *terms = tc_pool_copy(s->pool, a->terms, a->term_count, sizeof *terms);
    if (!terms) return give_up(s, TERCEL_ERROR_MEMORY);
    for (size_t i = 0; i < a->term_count; i++) terms[i].factor /= divisor;
    return intern(
        s, (tc_size){.offset = a->offset / divisor, .terms = terms, .term_count = a->term_count});
}

tc_size *tc_size_base(tc_sizes *s, tc_size *size, int64_t *factor) {
    *factor = tc_is_fixed(size) ? 1 : common_factor(size);
    return *factor == 1 ? size : divide_exactly(s, size, *factor);
}

tc_size *tc_size_multiply(tc_sizes *s, tc_size *a, tc_size *b) {
    if (tc_is_fixed(a)) return tc_size_scale(s, b, a->offset);
    if (tc_is_fixed(b)) return tc_size_scale(s, a, b->offset);
    int64_t of_a, of_b;
    tc_atom product = {.kind = TC_ATOM_PRODUCT,
                       .a = tc_size_base(s, a, &of_a),
                       .b = tc_size_base(s, b, &of_b),
                       .least = INT64_MAX,
                       .most = INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = 0;
        if (!add_product(&value, corner & 1 ? product.a->most : product.a->least,
                         corner & 2 ? product.b->most : product.b->least))
            return too_complex(s);
        product.least = TC_MIN(product.least, value);
        product.most = TC_MAX(product.most, value);
    }
    return tc_size_scale(s, tc_size_scale(s, size_of_atom(s, product), of_a), of_b);
}

tc_size *tc_size_divide(tc_sizes *s, tc_size *a, int64_t divisor) {
    if (tc_is_fixed(a)) return tc_size_fixed(s, a->offset / divisor);
    if (common_factor(a) % divisor == 0) return divide_exactly(s, a, divisor);
    return size_of_atom(s, (tc_atom){.kind = TC_ATOM_QUOTIENT,
                                     .a = a,
                                     .b = tc_size_fixed(s, divisor),
                                     .least = TC_MAX(a->least, 0) / divisor,
                                     .most = a->most / divisor});
}

/* ---- Order ----------------------------------------------------------------------------------- */

static bool is_never_negative(tc_sizes *s, const tc_size *size, int depth);

/* Whether it is never negative with `stand_in` for its newest atom. */
static bool holds_with(tc_sizes *s, const tc_size *size, const tc_size *stand_in, int depth) {
    tc_size rest = *size;
    const int64_t factor = size->terms[--rest.term_count].factor;
    return is_never_negative(s, combine(s, &rest, stand_in, factor), depth - 1);
}

/* An atom is defined by older ones, so replacing the newest first lets those cancel. */
static bool is_never_negative(tc_sizes *s, const tc_size *size, int depth) {
    if (size->least >= 0) return true;
    if (size->most < 0 || depth == 0) return false;
    const tc_term *newest = &size->terms[size->term_count - 1];
    const tc_atom *atom = newest->atom;
    if (atom->kind == TC_ATOM_MINIMUM && newest->factor > 0)
        return holds_with(s, size, atom->a, depth) && holds_with(s, size, atom->b, depth);
    if (atom->kind == TC_ATOM_MINIMUM)
        return holds_with(s, size, atom->a, depth) || holds_with(s, size, atom->b, depth);
    if (newest->factor < 0 && atom->kind != TC_ATOM_PRODUCT && atom->a &&
        holds_with(s, size, atom->a, depth))
        return true;
    return holds_with(s, size, &(tc_size){.offset = newest->factor > 0 ? atom->least : atom->most},
                      depth);
}

bool tc_size_at_most(tc_sizes *s, tc_size *a, tc_size *b) {
    if (a->most <= b->least || a->least > b->most) return a->most <= b->least;
    return is_never_negative(s, tc_size_subtract(s, b, a), DEEPEST_PROOF);
}

tc_size *tc_size_minimum(tc_sizes *s, tc_size *a, tc_size *b) {
    if (tc_size_at_most(s, a, b)) return a;
    if (tc_size_at_most(s, b, a)) return b;
    return size_of_atom(s, (tc_atom){.kind = TC_ATOM_MINIMUM,
                                     .a = a,
                                     .b = b,
                                     .least = TC_MIN(a->least, b->least),
                                     .most = TC_MIN(a->most, b->most)});
}

tc_size *tc_size_maximum(tc_sizes *s, tc_size *a, tc_size *b) {
    if (tc_size_at_most(s, b, a)) return a;
    if (tc_size_at_most(s, a, b)) return b;
    return tc_size_scale(s, tc_size_minimum(s, tc_size_scale(s, a, -1), tc_size_scale(s, b, -1)),
                         -1);
}

tc_size *tc_size_less(tc_sizes *s, tc_size *a, tc_size *b) {
    if (a->most < b->least || a->least >= b->most) return tc_size_fixed(s, a->most < b->least);
    tc_size *gap = tc_size_maximum(s, tc_size_subtract(s, b, a), tc_size_fixed(s, 0));
    return tc_size_minimum(s, gap, tc_size_fixed(s, 1));
}

tc_size *tc_size_steps(tc_sizes *s, tc_size *first, tc_size *end, int64_t step) {
    if (tc_size_at_most(s, end, first)) return tc_size_fixed(s, 0);
    tc_size *span = tc_size_maximum(s, tc_size_subtract(s, end, first), tc_size_fixed(s, 0));
    step = TC_MAX(TC_MIN(step, span->most), 1);
    return tc_size_divide(s, tc_size_add(s, span, tc_size_fixed(s, step - 1)), step);
}

/* ---- Computing them in the run --------------------------------------------------------------- */

static tc_value *emit_atom(tc_sizes *s, tc_atom *atom) {
    static const tc_op_id ops[] = {[TC_ATOM_MINIMUM] = TC_ONNX_Min,
                                   [TC_ATOM_PRODUCT] = TC_ONNX_Mul,
                                   [TC_ATOM_QUOTIENT] = TC_ONNX_Div};
    if (atom->value) return atom->value;
    tc_value *a = tc_size_value(s, atom->a);
    return atom->value = TC_OP(s->b, ops[atom->kind], a, tc_size_value(s, atom->b));
}

tc_value *tc_size_value(tc_sizes *s, tc_size *size) {
    if (size->value) return size->value;
    tc_builder *b = s->b;
    tc_value *sum =
        size->offset || tc_is_fixed(size) ? tc_emit_integers(b, &size->offset, 1) : NULL;
    for (size_t i = 0; i < size->term_count; i++) {
        const tc_term *t = &size->terms[i];
        tc_value *term = emit_atom(s, t->atom);
        if (t->factor != 1) term = TC_OP(b, TC_ONNX_Mul, term, tc_emit_integers(b, &t->factor, 1));
        sum = sum ? TC_OP(b, TC_ONNX_Add, sum, term) : term;
    }
    return size->value = sum;
}
