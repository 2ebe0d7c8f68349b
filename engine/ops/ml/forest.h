/* One form for the three tree ensembles. */
#pragma once

#include "engine/ops/ml/scores.h"

/* Both are numbered as in TreeEnsemble. */
typedef enum tc_branch {
    TC_BRANCH_LEQ,
    TC_BRANCH_LT,
    TC_BRANCH_GTE,
    TC_BRANCH_GT,
    TC_BRANCH_EQ,
    TC_BRANCH_NEQ,
    TC_BRANCH_MEMBER,
    TC_LEAF
} tc_branch;

typedef enum tc_aggregate {
    TC_AGGREGATE_AVERAGE,
    TC_AGGREGATE_SUM,
    TC_AGGREGATE_MIN,
    TC_AGGREGATE_MAX
} tc_aggregate;

typedef struct tc_vote {
    int64_t target;
    double weight;
    const struct tc_vote *next; /* of the same leaf */
} tc_vote;

typedef struct tc_tree_node {
    tc_branch branch;
    bool missing_is_true;
    int64_t feature;
    double threshold;
    const double *members;                  /* ended by NaN */
    const struct tc_tree_node *children[2]; /* for false, then for true */
    const tc_vote *votes;
} tc_tree_node;

/* How a classifier of two classes reads the score of the only class that has votes. */
typedef enum tc_single_score {
    TC_SCORE_EACH,
    TC_SCORE_MARGIN,
    TC_SCORE_PROBABILITY
} tc_single_score;

typedef struct tc_forest {
    tc_predictor predictor;
    tc_tree_node *nodes;
    int64_t node_count;
    TC_LIST(const tc_tree_node *) roots;
    tc_aggregate aggregate;
    tc_tensor base_values; /* for the first scores */
    tc_single_score single_score;
} tc_forest;

/* Fails if a branch leads in a circle. */
tc_status tc_score_forest(const void *params, tc_row *row);
