/* What the passes and the planner need to know of a device. */
#pragma once

#include "engine/base/types.h"

typedef struct tc_device_traits {
    bool tuned;    /* wants primitives and fusion, rather than the graph as written */
    bool discrete; /* has its own memory; nodes that it lacks run on the CPU between copies */
    bool half;     /* wants heavy layers in float16 */
    uint64_t fused_activations; /* the TC_OPCODE_BIT of each that an epilogue may hold */
    bool fused_residual_last;   /* whether an epilogue may add its residual after the activation */
    int channel_multiple;       /* what dense convolutions like their channels padded to, or 0 */
    bool shares_memory;         /* discrete, but pinned memory is as near to it as its own */
    bool avx512;                /* with which Winograd gains little on a dozen channels */
    bool free_sides;            /* the model takes pictures of any size */
    size_t view_alignment; /* bytes that every tensor's address and any pitch are a multiple of */
    /* For devices that run chains of convolutions a band of rows at a time: the cache that one
     * thread has for that, and how many threads share the rows. */
    int64_t band_bytes, band_threads;
    /* The bytes that its TC_PRIM_IntegerConv reads fastest; undefined if it has no such kernel. */
    tercel_type level_type;
    /* That kernel also runs dynamically quantized layers; see primitives/integer.h. */
    bool dynamic_levels;
    bool finishes_layers; /* they can scale and shift after the activation, and give float32 */
    bool drops_channels;  /* they can leave out the last of their output channels */
    /* It takes attention and deformable attention as one float32 step each, without a contest. */
    bool fuses_attention;
    bool normalizes_groups; /* its TC_PRIM_Normalize takes `groups` */
    /* While a plan is made for a device on which fusions compete: see engine/passes/offer.h. */
    struct tc_referee *referee;
    /* Only in the precision `fast`: the model's nodes that float16 has proved too narrow for. */
    struct tc_name_set *wide_nodes;
    /* While a plan is made that stays in float32 to find more of those: where its runs put them. */
    struct tc_name_set *misfits;
} tc_device_traits;
