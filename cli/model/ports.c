/* Parses --shapes, and makes tensors fit a model's inputs. */
#include "cli/model/ports.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"
#include "cli/picture/prepare.h"

enum { DEFAULT_PICTURE_SIDE = 640 };

size_t tc_ports_find(const tc_port_list *ports, const char *name, size_t length) {
    size_t index = 0;
    for (; index < ports->count; index++) {
        const char *known = ports->items[index].name;
        if (strlen(known) == length && strncmp(known, name, length) == 0) break;
    }
    return index;
}

tc_exit tc_ports_refuse_name(const tc_port_list *ports, const char *name, size_t length) {
    char *names = NULL;
    for (size_t i = 0; i < ports->count; i++)
        tc_text_join(&names, ", ", "'%s'", ports->items[i].name);
    tc_set_problem("the model has no input named '%.*s'; it has %s", (int)length, name,
                   names ? names : "none");
    free(names);
    return TC_EXIT_BAD_INPUT;
}

/* Reads "1x3x8x8" or "scalar", up to a comma or the end. `shape` may be NULL. */
static bool scan_shape(const char **text, int64_t *shape, size_t *rank) {
    static const char scalar[] = "scalar";
    *rank = 0;
    if (strncmp(*text, scalar, strlen(scalar)) == 0) {
        *text += strlen(scalar);
    } else {
        for (int64_t size = 0;; ++*text) {
            if (!tc_scan_whole(text, &size)) return false;
            if (shape) shape[*rank] = size;
            ++*rank;
            if (**text != 'x') break;
        }
    }
    return **text == ',' || **text == '\0';
}

static bool fits_declared(const tercel_port *port, size_t rank, const int64_t *shape) {
    bool fits = !port->has_shape || port->rank == rank;
    for (size_t i = 0; fits && port->has_shape && i < rank; i++)
        fits = port->shape[i] < 0 || port->shape[i] == shape[i];
    return fits;
}

/* A name may hold colons and commas: it ends at the first colon that a whole shape follows. */
tc_exit tc_scan_named_shape(const char **text, tc_named_shape *named) {
    const char *name = *text, *colon = strchr(name, ':');
    size_t rank = 0;
    for (; colon; colon = strchr(colon + 1, ':')) {
        *text = colon + 1;
        if (scan_shape(text, NULL, &rank)) break;
    }
    if (!colon)
        return TC_REFUSE("expected NAME:1x3x640x640 with sizes that do not overflow, got '%s'",
                         name);
    const size_t quotes = *name == '\'' && colon > name + 1 && colon[-1] == '\'';
    const size_t length = (size_t)(colon - name) - 2 * quotes;
    *named = (tc_named_shape){.name = name + quotes,
                              .length = length,
                              .rank = rank,
                              .shape = tc_zeroed(rank, sizeof(int64_t))};
    scan_shape(&(const char *){colon + 1}, named->shape, &rank);
    return TC_EXIT_OK;
}

static tc_exit apply_shape(const char **text, tc_port_list *ports) {
    tc_named_shape named;
    TC_NEED(tc_scan_named_shape(text, &named));
    tc_list_add(&ports->shapes, named.shape);
    const size_t index = tc_ports_find(ports, named.name, named.length);
    if (index == ports->count) return tc_ports_refuse_name(ports, named.name, named.length);
    return tc_ports_reshape(ports, index, named.rank, named.shape);
}

tc_exit tc_ports_reshape(tc_port_list *ports, size_t index, size_t rank, const int64_t *shape) {
    tercel_port *port = &ports->items[index];
    if (!fits_declared(port, rank, shape))
        return TC_REFUSE("input '%s' has shape %s, which %s does not fit", port->name,
                         tc_port_shape_text(port).text, tc_shape_text(rank, shape).text);
    port->has_shape = ports->reshaped[index] = true;
    port->rank = rank;
    port->shape = shape;
    port->dim_names = NULL;
    size_t bytes = 0;
    return tc_array_bytes(port->element_type, rank, shape, &bytes);
}

tc_exit tc_ports_read(const tercel_model *model, const tc_list *shape_flags, tc_port_list *ports) {
    const size_t count = tercel_model_input_count(model);
    *ports = (tc_port_list){tc_zeroed(count, sizeof *ports->items),
                            tc_zeroed(count, sizeof *ports->reshaped), count};
    for (size_t i = 0; i < count; i++) ports->items[i] = *tercel_model_input(model, i);
    for (size_t i = 0; i < shape_flags->count; i++) {
        const char *text = shape_flags->items[i];
        do TC_NEED(tc_about("--shapes", apply_shape(&text, ports)));
        while (*text++ == ',');
    }
    return TC_EXIT_OK;
}

void tc_ports_free(tc_port_list *ports) {
    free(ports->items);
    free(ports->reshaped);
    tc_list_clear(&ports->shapes, free);
}

static tc_exit convert_in_place(tc_array **array, tercel_type type) {
    tc_array *converted = NULL;
    TC_NEED(tc_array_convert(&(*array)->view, type, &converted));
    tc_array_free(*array);
    *array = converted;
    return TC_EXIT_OK;
}

/* Converts only if every value survives. */
static tc_exit convert_exactly(tc_array **array, tercel_type type) {
    tc_array *converted = NULL, *before = NULL, *after = NULL;
    tc_exit status = tc_array_convert(&(*array)->view, type, &converted);
    if (status == TC_EXIT_OK) status = tc_array_convert(&(*array)->view, TERCEL_FLOAT64, &before);
    if (status == TC_EXIT_OK) status = tc_array_convert(&converted->view, TERCEL_FLOAT64, &after);
    for (size_t i = 0, count = tercel_tensor_count(&(*array)->view);
         status == TC_EXIT_OK && i < count; i++) {
        const double value = ((const double *)before->data)[i];
        if (value != ((const double *)after->data)[i])
            status = TC_REFUSE("its type is %s, which cannot hold the value %.17g",
                               tercel_type_name(type), value);
    }
    tc_array_free(before);
    tc_array_free(after);
    tc_array_free(status == TC_EXIT_OK ? *array : converted);
    if (status == TC_EXIT_OK) *array = converted;
    return status;
}

static tc_exit about_input(const tercel_port *port, tc_exit status) {
    return status == TC_EXIT_OK ? status
                                : TC_STOP(status, "input '%s': %s", port->name, tc_problem());
}

tc_exit tc_fit_to_port(const tc_port_list *ports, size_t index, tc_array **array) {
    const tercel_port *port = &ports->items[index];
    const tercel_tensor *given = &(*array)->view;
    if (ports->reshaped[index] && !fits_declared(port, given->rank, given->shape))
        return TC_REFUSE("input '%s' has shape %s, but the shape set is %s", port->name,
                         tc_shape_text(given->rank, given->shape).text,
                         tc_port_shape_text(port).text);
    if (given->type == port->type) return TC_EXIT_OK;
    if (tc_holds_floats(given->type) && tc_holds_floats(port->type))
        return convert_in_place(array, port->type);
    if (tc_holds_integers(given->type) && tc_holds_integers(port->type))
        return about_input(port, convert_exactly(array, port->type));
    return TC_EXIT_OK;
}

/* The port's shape with 1 for each free size, except the sides of a picture. */
static tc_array *default_outline(const tercel_port *port, bool *guessed) {
    tc_array *outline = tc_array_outline(port->type, port->has_shape ? port->rank : 0, port->shape);
    const size_t rank = outline->view.rank;
    tc_picture_form form;
    const bool picture = rank && tc_picture_form_of(port, &form) &&
                         port->shape[form.channels_last ? rank - 1 : rank - 3] == 3;
    for (size_t i = 0; i < rank; i++) {
        if (outline->shape[i] >= 0) continue;
        outline->shape[i] = picture && i + 3 >= rank ? DEFAULT_PICTURE_SIDE : 1;
        *guessed = true;
    }
    return outline;
}

static size_t scan_numbers(const char *text, double *values) {
    size_t count = 0;
    for (double value = 0; tc_scan_number(&text, &value); text++) {
        if (values) values[count] = value;
        count++;
        if (*text != ',') return *text ? 0 : count;
    }
    return 0;
}

tc_exit tc_array_from_numbers(const tercel_port *port, const char *text, tc_array **array) {
    const size_t count = scan_numbers(text, NULL);
    if (!count || !tc_holds_numbers(port->type)) return TC_EXIT_OK;
    const size_t rank = port->has_shape ? port->rank : count > 1;
    tc_array *outline =
        tc_array_outline(port->type, rank, port->has_shape ? port->shape : (int64_t[]){-1});
    /* The last free size takes up the numbers, and the others are 1. */
    int64_t spare = 0, *stretchy = &spare;
    for (size_t i = 0; i < rank; i++)
        if (outline->shape[i] < 0) *(stretchy = &outline->shape[i]) = 1;
    const size_t fixed = tercel_tensor_count(&outline->view);
    *stretchy = fixed ? (int64_t)(count / fixed) : 0;
    tc_exit status =
        tercel_tensor_count(&outline->view) == count
            ? tc_array_new(TERCEL_FLOAT64, rank, outline->shape, 0, array)
            : TC_REFUSE("its shape is %s, which %s cannot fill", tc_port_shape_text(port).text,
                        tc_counted(count, "number").text);
    tc_array_free(outline);
    if (status == TC_EXIT_OK) {
        scan_numbers(text, (*array)->data);
        status =
            (tc_holds_floats(port->type) ? convert_in_place : convert_exactly)(array, port->type);
    }
    return about_input(port, status);
}

/* Floats lie in [0, 1) and bytes take any value. Wider integers are 0 or 1, as they may be indices.
 * Pieces keep the scratch memory out of a benchmark's peak. */
static tc_exit fill_randomly(tc_array *array) {
    enum { PIECE = 1024 };
    const tercel_type type = array->view.type;
    const size_t count = tercel_tensor_count(&array->view), item_bytes = tercel_type_size(type);
    const int levels = type == TERCEL_UINT8 || type == TERCEL_INT8 ? 256 : 2;
    const int lowest = type == TERCEL_INT8 ? INT8_MIN : 0;
    unsigned short seed[3] = {0x7e2c, 0xe1, 0x2b};
    for (size_t done = 0; done < count; done += PIECE) {
        float values[PIECE];
        const int64_t size = (int64_t)(count - done < PIECE ? count - done : PIECE);
        for (int64_t i = 0; i < size; i++) {
            const double unit = erand48(seed);
            values[i] =
                tc_holds_floats(type) ? (float)unit : (float)((int)(unit * levels) + lowest);
        }
        const tercel_tensor piece = {TERCEL_INIT(tercel_tensor), .type = TERCEL_FLOAT32, .rank = 1,
                                     .shape = &size, .data = values};
        TC_NEED(tc_from_library(
            tercel_tensor_convert(&piece, type, (char *)array->data + done * item_bytes)));
    }
    return TC_EXIT_OK;
}

tc_exit tc_invent_input(const tercel_port *port, bool with_data, tc_array **array) {
    if (!tc_holds_numbers(port->type))
        return TC_REFUSE("input '%s' is a %s, which cannot be made up; give it with --input",
                         port->name, tercel_type_name(port->type));
    if (!port->has_shape)
        return TC_REFUSE("input '%s' declares no shape; give one with --shapes", port->name);
    bool guessed = false;
    tc_array *outline = default_outline(port, &guessed);
    if (guessed)
        tc_note("input '%s' is %s: taking %s; --shapes sets it", port->name,
                tc_port_shape_text(port).text, tc_shape_text(port->rank, outline->shape).text);
    if (!with_data) {
        *array = outline;
        return TC_EXIT_OK;
    }
    const tc_exit status = tc_array_new(port->type, port->rank, outline->shape, 0, array);
    tc_array_free(outline);
    TC_NEED(about_input(port, status));
    return fill_randomly(*array);
}
