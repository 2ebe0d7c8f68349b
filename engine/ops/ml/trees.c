/* Reading TreeEnsemble, and the older TreeEnsembleRegressor and TreeEnsembleClassifier. */
#include "engine/ops/ml/forest.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Attributes that run in parallel. The first failure is kept in the parser's status. */
typedef struct table {
    tc_parse *p;
    const char *prefix;
    int64_t rows; /* -1 until a column has been read */
} table;

static tc_tensor optional_column(const table *t, const char *suffix) {
    char name[64], as_tensor[sizeof name + sizeof "_as_tensor"];
    snprintf(name, sizeof name, "%s%s", t->prefix, suffix);
    snprintf(as_tensor, sizeof as_tensor, "%s_as_tensor", name);
    const tc_tensor values = TC_VECTOR(t->p, name, as_tensor);
    if (t->p->status == TERCEL_OK && values.type == TERCEL_STRING)
        t->p->status = TC_INVALID("%s must hold numbers", name);
    return values;
}

static tc_tensor check_rows(table *t, const char *suffix, tc_tensor values) {
    if (t->rows < 0) t->rows = tc_count(&values);
    if (t->p->status == TERCEL_OK && tc_count(&values) != t->rows)
        t->p->status = TC_INVALID("%s%s must have %" PRId64 " entries, but has %" PRId64, t->prefix,
                                  suffix, t->rows, tc_count(&values));
    return values;
}

static tc_tensor column(table *t, const char *suffix) {
    return check_rows(t, suffix, optional_column(t, suffix));
}

/* Makes the nodes, and `leaves` more after them, with what all three operators have in common. */
static tc_status create_nodes(table *nodes, const char *thresholds_name, int64_t leaves,
                              tc_forest *forest) {
    TC_IGNORE_ATTRIBUTES(nodes->p, "nodes_hitrates",
                         "nodes_hitrates_as_tensor"); /* hints for speed */
    const tc_tensor features = column(nodes, "featureids");
    const tc_tensor thresholds = column(nodes, thresholds_name);
    const tc_tensor missing = optional_column(nodes, "missing_value_tracks_true");
    if (tc_count(&missing)) check_rows(nodes, "missing_value_tracks_true", missing);
    TC_TRY(nodes->p->status);
    forest->node_count = nodes->rows + leaves;
    TC_NEW(forest->nodes, nodes->p->graph->pool, forest->node_count);
    for (int64_t i = 0; i < nodes->rows; i++)
        forest->nodes[i] =
            (tc_tree_node){.missing_is_true = tc_count(&missing) && tc_integer_at(&missing, i),
                           .feature = tc_integer_at(&features, i),
                           .threshold = tc_real_at(&thresholds, i)};
    return TERCEL_OK;
}

static tc_status finish_forest(tc_forest *forest) {
    tc_predictor *predictor = &forest->predictor;
    predictor->score = tc_score_forest;
    predictor->scratch_count = predictor->score_count;
    predictor->ignores_extra_features = true;
    for (int64_t i = 0; i < forest->node_count; i++) {
        const tc_tree_node *node = &forest->nodes[i];
        if (node->branch == TC_LEAF) continue;
        TC_REQUIRE(node->feature >= 0 && node->feature < INT64_MAX,
                   "nodes_featureids holds %" PRId64 ", which is no feature", node->feature);
        predictor->feature_count = TC_MAX(predictor->feature_count, node->feature + 1);
    }
    return TERCEL_OK;
}

static tc_status check_index(const char *what, int64_t index, int64_t count) {
    TC_REQUIRE(index >= 0 && index < count, "%s is %" PRId64 ", but must be from 0 to %" PRId64,
               what, index, count - 1);
    return TERCEL_OK;
}

static tc_status parse_target_count(tc_parse *p, tc_forest *forest) {
    const int64_t count = forest->predictor.score_count = tc_attribute_int(p, "n_targets", 1);
    TC_REQUIRE(count > 0 && count <= INT32_MAX, "n_targets is %" PRId64 ", which is no count",
               count);
    return TERCEL_OK;
}

static tc_status add_vote(tc_pool *pool, const tc_forest *forest, tc_tree_node *leaf,
                          tc_vote vote) {
    TC_TRY(check_index("the target of a leaf", vote.target, forest->predictor.score_count));
    vote.next = leaf->votes;
    TC_TRY_MEMORY(leaf->votes = tc_pool_copy(pool, &vote, 1, sizeof vote));
    return TERCEL_OK;
}

/* ---- TreeEnsemble: nodes and leaves are found by position ------------------------------------ */

static tc_status parse_modes(table *nodes, tc_forest *forest) {
    const tc_tensor modes = column(nodes, "modes");
    const tc_tensor sets = optional_column(&(table){nodes->p, "membership_"}, "values");
    TC_TRY(nodes->p->status);
    double *members;
    TC_NEW(members, nodes->p->graph->pool, tc_count(&sets) + 1);
    for (int64_t i = 0; i < tc_count(&sets); i++) members[i] = tc_real_at(&sets, i);
    members[tc_count(&sets)] = NAN;
    for (int64_t i = 0, next = 0; i < nodes->rows; i++) {
        TC_TRY(check_index("a node's mode", tc_integer_at(&modes, i), TC_LEAF));
        forest->nodes[i].branch = (tc_branch)tc_integer_at(&modes, i);
        if (forest->nodes[i].branch != TC_BRANCH_MEMBER) continue;
        TC_REQUIRE(next < tc_count(&sets), "membership_values has no set for node %" PRId64, i);
        forest->nodes[i].members = &members[next];
        while (!isnan(members[next])) next++;
        next++;
    }
    return TERCEL_OK;
}

static tc_status link_by_position(table *nodes, bool side, tc_forest *forest) {
    const tc_tensor children = column(nodes, side ? "truenodeids" : "falsenodeids");
    const tc_tensor are_leaves = column(nodes, side ? "trueleafs" : "falseleafs");
    TC_TRY(nodes->p->status);
    for (int64_t i = 0; i < nodes->rows; i++) {
        const bool is_leaf = tc_integer_at(&are_leaves, i) != 0;
        const int64_t child = tc_integer_at(&children, i), first = is_leaf ? nodes->rows : 0;
        TC_TRY(check_index("a child", child, is_leaf ? forest->node_count - first : nodes->rows));
        forest->nodes[i].children[side] = &forest->nodes[first + child];
    }
    return TERCEL_OK;
}

static tc_status parse_ensemble(tc_parse *p, void *params) {
    tc_forest *forest = params;
    const int64_t aggregate = tc_attribute_int(p, "aggregate_function", TC_AGGREGATE_SUM);
    const int64_t transform = tc_attribute_int(p, "post_transform", TC_TRANSFORM_NONE);
    TC_TRY(check_index("aggregate_function", aggregate, TC_AGGREGATE_MAX + 1));
    TC_TRY(check_index("post_transform", transform, TC_TRANSFORM_PROBIT + 1));
    *forest = (tc_forest){{.keeps_type = true, .transform = (tc_transform)transform},
                          .aggregate = (tc_aggregate)aggregate,
                          .base_values = {.shape = TC_SHAPE(0)}};
    TC_TRY(parse_target_count(p, forest));
    table nodes = {p, "nodes_", -1}, leaves = {p, "leaf_", -1};
    const tc_tensor targets = column(&leaves, "targetids"), weights = column(&leaves, "weights");
    TC_TRY(create_nodes(&nodes, "splits", leaves.rows, forest));
    TC_TRY(parse_modes(&nodes, forest));
    TC_TRY(link_by_position(&nodes, false, forest));
    TC_TRY(link_by_position(&nodes, true, forest));
    for (int64_t i = 0; i < leaves.rows; i++) {
        tc_tree_node *leaf = &forest->nodes[nodes.rows + i];
        leaf->branch = TC_LEAF;
        TC_TRY(add_vote(p->graph->pool, forest, leaf,
                        (tc_vote){tc_integer_at(&targets, i), tc_real_at(&weights, i)}));
    }
    const tc_ints roots = tc_attribute_ints(p, "tree_roots");
    for (size_t i = 0; i < roots.count; i++) {
        TC_TRY(check_index("a root", roots.items[i], nodes.rows));
        TC_PUSH(p->graph->pool, &forest->roots, &forest->nodes[roots.items[i]]);
    }
    return finish_forest(forest);
}

/* ---- The older two: nodes are found by the ids of their tree and of themselves --------------- */

typedef struct directory {
    tc_tree_node *nodes;
    tc_lookup positions; /* of each node, and under a tree's id alone, of its first node */
} directory;

static tc_digest node_key(const tc_tensor *trees, const tc_tensor *ids, int64_t row) {
    tc_digest key = {0};
    tc_key_add(&key, trees, row);
    if (ids) tc_key_add(&key, ids, row);
    return key;
}

static tc_status find_node(const directory *d, const tc_tensor *trees, const tc_tensor *ids,
                           int64_t row, tc_tree_node **node) {
    const int64_t position = tc_lookup_find(&d->positions, node_key(trees, ids, row));
    TC_REQUIRE(position >= 0, "tree %" PRId64 " has no node %" PRId64, tc_integer_at(trees, row),
               tc_integer_at(ids, row));
    *node = &d->nodes[position];
    return TERCEL_OK;
}

static tc_status parse_mode_names(table *nodes, tc_forest *forest) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",      "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", [TC_LEAF] = "LEAF"};
    const tc_strings modes = tc_attribute_strings(nodes->p, "nodes_modes");
    check_rows(nodes, "modes", (tc_tensor){.shape = TC_SHAPE((int64_t)modes.count)});
    TC_TRY(nodes->p->status);
    for (size_t i = 0; i < modes.count; i++) {
        int mode = TC_LEAF;
        while (mode >= 0 && !(names[mode] && strcmp(names[mode], modes.items[i].data) == 0)) mode--;
        TC_REQUIRE(mode >= 0, "nodes_modes holds '%s', which is no mode", modes.items[i].data);
        forest->nodes[i].branch = (tc_branch)mode;
    }
    return TERCEL_OK;
}

static tc_status link_by_id(table *nodes, tc_forest *forest, directory *d) {
    tc_pool *pool = nodes->p->graph->pool;
    const tc_tensor trees = column(nodes, "treeids"), ids = column(nodes, "nodeids");
    const tc_tensor children[] = {column(nodes, "falsenodeids"), column(nodes, "truenodeids")};
    TC_TRY(nodes->p->status);
    d->nodes = forest->nodes;
    TC_TRY(tc_lookup_create(pool, 2 * nodes->rows, &d->positions));
    for (int64_t i = 0; i < nodes->rows; i++) {
        tc_lookup_set(&d->positions, node_key(&trees, &ids, i), i);
        if (tc_lookup_find(&d->positions, node_key(&trees, NULL, i)) >= 0) continue;
        tc_lookup_set(&d->positions, node_key(&trees, NULL, i), i);
        TC_PUSH(pool, &forest->roots, &forest->nodes[i]);
    }
    for (int64_t i = 0; i < nodes->rows; i++) {
        for (int side = 0; side < 2 && forest->nodes[i].branch != TC_LEAF; side++) {
            tc_tree_node *child;
            TC_TRY(find_node(d, &trees, &children[side], i, &child));
            forest->nodes[i].children[side] = child;
        }
    }
    return TERCEL_OK;
}

/* Converters give a classifier of two classes the votes for the second alone, under either id.
 * Those are probabilities if none is negative and nothing will turn them into such. */
static tc_single_score find_single_score(const tc_predictor *predictor, const tc_tensor *targets,
                                         const tc_tensor *weights) {
    if (tc_count(&predictor->labels) != 2) return TC_SCORE_EACH;
    bool margin =
        predictor->transform != TC_TRANSFORM_NONE && predictor->transform != TC_TRANSFORM_PROBIT;
    for (int64_t i = 0; i < tc_count(targets); i++) {
        if (tc_integer_at(targets, i) != tc_integer_at(targets, 0)) return TC_SCORE_EACH;
        margin |= tc_real_at(weights, i) < 0;
    }
    return margin ? TC_SCORE_MARGIN : TC_SCORE_PROBABILITY;
}

static tc_status parse_votes(table *votes, const directory *d, tc_forest *forest) {
    const tc_tensor trees = column(votes, "treeids"), ids = column(votes, "nodeids");
    const tc_tensor targets = column(votes, "ids"), weights = column(votes, "weights");
    TC_TRY(votes->p->status);
    forest->single_score = find_single_score(&forest->predictor, &targets, &weights);
    for (int64_t i = 0; i < votes->rows; i++) {
        const int64_t target = forest->single_score ? 0 : tc_integer_at(&targets, i);
        tc_tree_node *leaf;
        TC_TRY(find_node(d, &trees, &ids, i, &leaf));
        TC_TRY(add_vote(votes->p->graph->pool, forest, leaf,
                        (tc_vote){target, tc_real_at(&weights, i)}));
    }
    return TERCEL_OK;
}

static tc_status parse_base_values(tc_parse *p, tc_forest *forest) {
    tc_tensor *base = &forest->base_values;
    *base = optional_column(&(table){p, "base_"}, "values");
    const int64_t count = tc_count(base), scores = forest->predictor.score_count;
    TC_REQUIRE(count == 0 || count == scores || (count == 1 && scores == 2),
               "it has %" PRId64 " base values for %" PRId64 " scores", count, scores);
    if (forest->single_score && count == 2)
        *base = (tc_tensor){base->type, TC_SHAPE(1), (char *)base->data + tc_type_size(base->type)};
    return TERCEL_OK;
}

static tc_status parse_older(tc_parse *p, const char *votes_prefix, tc_forest *forest) {
    table nodes = {p, "nodes_", -1}, votes = {p, votes_prefix, -1};
    directory d;
    forest->predictor.transform = tc_parse_transform(p);
    TC_TRY(create_nodes(&nodes, "values", 0, forest));
    TC_TRY(parse_mode_names(&nodes, forest));
    TC_TRY(link_by_id(&nodes, forest, &d));
    TC_TRY(parse_votes(&votes, &d, forest));
    TC_TRY(parse_base_values(p, forest));
    return finish_forest(forest);
}

static tc_status parse_regressor(tc_parse *p, void *params) {
    static const tc_aggregate aggregates[] = {TC_AGGREGATE_SUM, TC_AGGREGATE_AVERAGE,
                                              TC_AGGREGATE_MIN, TC_AGGREGATE_MAX};
    tc_forest *forest = params;
    forest->aggregate = aggregates[tc_attribute_choice(p, "aggregate_function",
                                                       TC_CHOICES("SUM", "AVERAGE", "MIN", "MAX"))];
    TC_TRY(parse_target_count(p, forest));
    return parse_older(p, "target_", forest);
}

static tc_status parse_classifier(tc_parse *p, void *params) {
    tc_forest *forest = params;
    TC_TRY(tc_parse_labels(p, &forest->predictor.labels));
    forest->aggregate = TC_AGGREGATE_SUM;
    forest->predictor.score_count = tc_count(&forest->predictor.labels);
    return parse_older(p, "class_", forest);
}

TC_PREDICTOR(TreeEnsemble, 5, 1, tc_forest, parse_ensemble);
TC_PREDICTOR(TreeEnsembleRegressor, 1, 1, tc_forest, parse_regressor);
TC_PREDICTOR(TreeEnsembleClassifier, 1, 2, tc_forest, parse_classifier);
