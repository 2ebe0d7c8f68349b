/* Finds the light nodes that one launch could replace. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/graph/primitives/rows.h"

enum { TC_ISLAND_NODES = 192 };

/* The launch would stand where the island's last node is, its root. Whatever another node reads of
 * the island is one of its outputs, and is read after the root. So all of its nodes would go. */
typedef struct tc_island {
    tc_node *nodes[TC_ISLAND_NODES]; /* the root comes first */
    tc_value *outputs[TC_ROWS_OUTPUTS];
    size_t node_count, output_count;
    size_t steps; /* its nodes that would be neither views nor reshapes */
} tc_island;

/* The tables are by node. Nodes that are added later must go after every root that is yet to come.
 */
typedef struct tc_island_map {
    size_t node_count;
    size_t *positions;
    const tc_node **barred_from; /* the root whose island must leave it out */
    bool *absorbed;              /* whether it is in `island` */
    tc_island island;
} tc_island_map;

tc_status tc_map_islands(tc_pool *pool, const tc_graph *graph, tc_island_map *map);

bool tc_can_be_root(const tc_node *node);

/* Sets the map's island. */
void tc_grow_island(tc_island_map *map, tc_node *root, size_t most_outputs);
