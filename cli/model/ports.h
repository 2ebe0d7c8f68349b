/* A model's inputs as the command line refines them, and tensors made to fit them. */
#pragma once

#include "cli/base/memory.h"
#include "cli/data/array.h"

typedef struct tc_port_list {
    tercel_port *items; /* the model's inputs, with the shapes of --shapes where given */
    bool *reshaped;
    size_t count;
    tc_list shapes; /* the memory of those shapes */
} tc_port_list;

typedef struct tc_named_shape {
    const char *name; /* within the text, and `length` long */
    size_t length, rank;
    int64_t *shape; /* the caller frees it */
} tc_named_shape;

/* Reads "NAME:1x3x640x640", and moves `*text` to the comma or the end after it. */
tc_exit tc_scan_named_shape(const char **text, tc_named_shape *named);

/* `shape_flags` holds texts such as "a:1x3x640x640,b:1x2". Free the ports even after a failure. */
tc_exit tc_ports_read(const tercel_model *model, const tc_list *shape_flags, tc_port_list *ports);
void tc_ports_free(tc_port_list *ports);

/* Gives one input a shape that its declaration allows. `shape` must outlive the ports. */
tc_exit tc_ports_reshape(tc_port_list *ports, size_t index, size_t rank, const int64_t *shape);

/* The index of the input so named, or `ports->count`. */
size_t tc_ports_find(const tc_port_list *ports, const char *name, size_t length);

/* Fails with a message that lists the real names. */
tc_exit tc_ports_refuse_name(const tc_port_list *ports, const char *name, size_t length);

/* Converts between float types, and between integer types where no value changes. Any other
 * mismatch of type is left for the library to report. */
tc_exit tc_fit_to_port(const tc_port_list *ports, size_t index, tc_array **array);

/* A tensor from numbers typed with commas between. `*array` stays NULL if `text` is not that. */
tc_exit tc_array_from_numbers(const tercel_port *port, const char *text, tc_array **array);

/* A stand-in for an input that was not given: seeded random data, or its shape alone. */
tc_exit tc_invent_input(const tercel_port *port, bool with_data, tc_array **array);
