/* Reading ONNX Runtime's graphs, into memory that is freed all at once. */
#pragma once

#include "serving/onnxruntime/translate.h"

/* Starts as zeros. */
typedef struct tc_arena {
    struct tc_block *last;
} tc_arena;

/* Zeroed; NULL if there is no memory. */
void *tc_arena_take(tc_arena *arena, size_t count, size_t size);
void tc_arena_free(tc_arena *arena);

#define TC_TAKE(pointer, arena, count)                                                             \
    TC_DEMAND_MEMORY((pointer) = tc_arena_take((arena), (count), sizeof *(pointer)))

/* An input or output that is omitted is NULL. */
typedef struct tc_ports {
    const ort_port **items;
    size_t count;
} tc_ports;

typedef struct tc_nodes {
    const ort_node **items;
    size_t count;
} tc_nodes;

/* Fills a struct of `items` and `count`, by ONNX Runtime's pair of calls for a list. */
#define TC_LIST(list, arena, owner, kind, what)                                                    \
    do {                                                                                           \
        TC_PASS(ort.kind##_GetNum##what(owner, &(list).count));                                    \
        TC_TAKE((list).items, arena, (list).count);                                                \
        TC_PASS(ort.kind##_Get##what(owner, (list).items, (list).count));                          \
    } while (0)

/* Its inputs, and what its subgraphs take from outside. None is NULL. */
ort_status tc_values_read(tc_arena *arena, const ort_node *node, tc_ports *read);

const char *tc_name_of(const ort_port *port);
bool tc_is_constant(const ort_port *port);

/* TERCEL_UNDEFINED unless it is known to be a tensor. */
tercel_type tc_element_type(const ort_port *port);
