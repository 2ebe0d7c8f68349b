/* NMS on the GPU, exact for any number of candidates, in at most four launches.
 *
 *   a block for each group, which is an image or a class
 *     for each sorted batch of its candidates    ranking.cuh; the batch is in shared memory
 *       for each tile of 256, until the group is full
 *         decode the boxes, and drop those that the kept boxes suppress
 *         resolve the rest among themselves, and keep those that remain */
#include "cuda/kernels/elements.cuh"
#include "plugins/common/launchers.h"
#include "plugins/common/ranking.cuh"
#include "plugins/nms/results.h"

namespace {

constexpr int TILE = 256, TILE_WORDS = TILE / TC_WARP_SIZE;

struct group_scores {
    const tc_nms_problem &p;
    const float *scores;
    tc_score_band band;
    int group;

    __device__ float load(int index) const {
        return tc_nms_raw_score(&p, scores, index);
    }
    __device__ tc_key key(int index, float raw) const {
        return tc_nms_key(&p, band, group, index, raw);
    }
};

struct score_source {
    tc_nms_problem p;

    __device__ group_scores list(int group) const {
        return {p, tc_nms_group_scores(&p, group), tc_nms_passing(&p), group};
    }
};

/* `Box` is one of these two. */
__device__ void measure(const tc_nms_problem &p, tc_candidate candidate, tc_box &box) {
    box = tc_nms_outline(&p, candidate);
}

__device__ void measure(const tc_nms_problem &p, tc_candidate candidate, tc_rotated_box &box) {
    box = tc_nms_rotated_outline(&p, candidate);
}

__device__ bool clash(const tc_nms_problem &p, tc_box a, tc_box b, float tolerated) {
    return tc_boxes_clash(&p.params, a, b, tolerated);
}

__device__ bool clash(const tc_nms_problem &p, tc_rotated_box a, tc_rotated_box b,
                      float tolerated) {
    return tc_rotated_boxes_clash(&p.params, a, b, tolerated);
}

/* The registers that a rotated box takes are there only for half as many threads. */
template <typename Box> constexpr int MOST_THREADS = TC_LARGEST_BLOCK;
template <> constexpr int MOST_THREADS<tc_rotated_box> = TC_LARGEST_BLOCK / 2;

/* Of the kept boxes, [groups,capacity] each. */
template <typename Box> struct kept_boxes {
    Box *outlines;
    int *rivalries;
};

/* In shared memory. Bit j of `threats[i]` says that the better candidate j would suppress i. */
template <typename Box> struct tile {
    Box outlines[TILE];
    int rivalries[TILE];
    bool dropped[TILE];
    unsigned threats[TILE][TILE_WORDS + 1]; /* the spare word spreads rows over the banks */
    unsigned standing[TILE_WORDS];
};

/* Several threads serve each candidate of a tile, each with a part of the comparisons. */
struct worker {
    int candidate, part, parts;
    float tolerated;
};

template <typename Box>
__device__ void decode_tile(const tc_nms_problem &p, const tc_key *keys, int count, tile<Box> &t) {
    const int i = (int)threadIdx.x;
    if (i < TILE) t.dropped[i] = i >= count;
    if (i < count) {
        const tc_candidate candidate = tc_nms_candidate(&p, (int)blockIdx.x, tc_key_index(keys[i]));
        measure(p, candidate, t.outlines[i]);
        t.rivalries[i] = tc_nms_rivalry(&p, candidate);
    }
    __syncthreads();
}

template <typename Box>
__device__ void drop_suppressed(const tc_nms_problem &p, worker w, kept_boxes<Box> boxes, int kept,
                                int count, tile<Box> &t) {
    if (w.candidate < count) {
        const Box outline = t.outlines[w.candidate];
        const int rivalry = t.rivalries[w.candidate];
        bool suppressed = false;
        for (int k = w.part; k < kept && !suppressed; k += w.parts)
            suppressed =
                boxes.rivalries[k] == rivalry && clash(p, boxes.outlines[k], outline, w.tolerated);
        if (suppressed) t.dropped[w.candidate] = true;
    }
    __syncthreads();
}

template <typename Box>
__device__ void find_threats(const tc_nms_problem &p, worker w, tile<Box> &t) {
    const int i = w.candidate;
    for (int word = w.part; word * TC_WARP_SIZE < i && !t.dropped[i]; word += w.parts) {
        const Box outline = t.outlines[i];
        const int rivalry = t.rivalries[i];
        unsigned threats = 0;
        for (int bit = 0, j = word * TC_WARP_SIZE; bit < TC_WARP_SIZE && j < i; bit++, j++)
            if (t.rivalries[j] == rivalry && clash(p, t.outlines[j], outline, w.tolerated))
                threats |= 1U << bit;
        t.threats[i][word] = threats;
    }
    __syncthreads();
}

/* A candidate stands if no threat to it does. Applying that rule to all at once until nothing
 * changes gives the sequential walk's answer, in as many rounds as the longest chain of threats. */
template <typename Box> __device__ bool resolve_tile(worker w, tile<Box> &t) {
    const int i = w.candidate;
    const bool contends = w.part == 0 && !t.dropped[i];
    for (bool stands = contends;;) {
        const unsigned votes = __ballot_sync(TC_FULL_WARP, stands);
        if (w.part == 0 && i % TC_WARP_SIZE == 0) t.standing[i / TC_WARP_SIZE] = votes;
        __syncthreads();
        unsigned threats = 0;
        for (int word = 0; contends && word * TC_WARP_SIZE < i; word++)
            threats |= t.threats[i][word] & t.standing[word];
        const bool stood = stands;
        stands = contends && !threats;
        if (!__syncthreads_or(stands != stood)) return stands;
    }
}

/* Returns the number kept after this tile. */
template <typename Box>
__device__ int walk_tile(const tc_nms_problem &p, kept_boxes<Box> boxes, int kept,
                         const tc_key *keys, int count) {
    __shared__ tile<Box> t;
    const worker w = {(int)threadIdx.x % TILE, (int)threadIdx.x / TILE, (int)blockDim.x / TILE,
                      tc_nms_tolerated_iou(&p)};
    decode_tile(p, keys, count, t);
    drop_suppressed(p, w, boxes, kept, count, t);
    find_threats(p, w, t);
    const bool stands = resolve_tile(w, t);
    const int i = w.candidate;
    int slot = kept + __popc(t.standing[i / TC_WARP_SIZE] & ((1U << i % TC_WARP_SIZE) - 1));
    for (int word = 0; word < TILE_WORDS; word++) {
        kept += __popc(t.standing[word]);
        if (word < i / TC_WARP_SIZE) slot += __popc(t.standing[word]);
    }
    if (stands && slot < p.capacity) {
        boxes.outlines[slot] = t.outlines[i];
        boxes.rivalries[slot] = t.rivalries[i];
        tc_nms_kept(&p, (int)blockIdx.x)[slot] = keys[i];
    }
    __syncthreads();
    return min(kept, p.capacity);
}

__device__ void end_list(const tc_nms_problem &p, int64_t total, tc_fault_word *fault) {
    tc_nms_end_list(&p, total, (int)threadIdx.x, (int)blockDim.x);
    if (threadIdx.x == 0 && !tc_nms_iou_input_is_valid(&p))
        tc_report_fault(fault, TC_FAULT_IOU_THRESHOLD, 0);
}

/* Such a group has no others to wait for, and writes its list itself. */
__host__ __device__ bool is_sole_list(const tc_nms_problem &p) {
    return p.groups == 1 && p.params.form == TC_NMS_SELECTED;
}

template <typename Box>
__global__ void __launch_bounds__(MOST_THREADS<Box>, 1)
    walk_groups(score_source source, tc_ranking ranking, kept_boxes<Box> boxes,
                tc_fault_word *fault) {
    __shared__ tc_batch batch;
    tc_await_earlier_kernels();
    const tc_nms_problem &p = source.p;
    const int group = (int)blockIdx.x;
    boxes.outlines += (int64_t)group * p.capacity;
    boxes.rivalries += (int64_t)group * p.capacity;
    tc_reader reader;
    int kept = 0;
    for (int left = p.params.most_considered; left > 0 && kept < p.capacity;) {
        const int count =
            min(reader.next(ranking, source.list(group), TC_BATCH_ROOM / 2, batch), left);
        if (count == 0) break;
        for (int first = 0; first < count && kept < p.capacity; first += TILE)
            kept = walk_tile(p, boxes, kept, batch.keys + first, min(count - first, TILE));
        left -= count;
    }
    if (threadIdx.x == 0) p.counts[group] = kept;
    if (p.params.form == TC_NMS_DETECTIONS)
        tc_nms_write_image(&p, group, kept, (int)threadIdx.x, (int)blockDim.x);
    if (!is_sole_list(p)) return;
    __syncthreads();
    tc_nms_list_group(&p, 0, 0, (int)threadIdx.x, (int)blockDim.x);
    end_list(p, kept, fault);
}

__global__ void merge_groups(tc_nms_problem p) {
    tc_await_earlier_kernels();
    const int group = (int)blockIdx.x, first = (int)threadIdx.x, step = (int)blockDim.x;
    tc_nms_merge_group(&p, group, first, step);
    if (group % p.classes == 0) tc_nms_pad_image(&p, group / p.classes, first, step);
}

/* A block for each group, and one more to end the list. */
__global__ void list_groups(tc_nms_problem p, tc_fault_word *fault) {
    tc_await_earlier_kernels();
    const int group = (int)blockIdx.x, first = (int)threadIdx.x, step = (int)blockDim.x;
    long long share = 0;
    for (int earlier = first; earlier < group; earlier += step) share += p.counts[earlier];
    const int64_t before = tc_block_prefix(share).total;
    if (group < p.groups)
        tc_nms_list_group(&p, group, before, first, step);
    else
        end_list(p, before, fault);
}

size_t kept_box_bytes(const tc_nms_problem &p) {
    const size_t boxes = ((size_t)p.groups * p.capacity + 3) / 4 * 4;
    return boxes * ((p.params.overlap ? sizeof(tc_rotated_box) : sizeof(tc_box)) + sizeof(int));
}

template <typename Box>
cudaError_t launch_walks(const score_source &source, const tc_ranking &ranking, void *workspace,
                         tc_fault_word *fault, cudaStream_t stream) {
    const tc_nms_problem &p = source.p;
    const tc_grid grid = {dim3(p.groups), dim3(p.candidates > TILE ? MOST_THREADS<Box> : TILE)};
    kept_boxes<Box> boxes = {static_cast<Box *>(workspace), nullptr};
    boxes.rivalries = reinterpret_cast<int *>(boxes.outlines + (int64_t)p.groups * p.capacity);
    return tc_launch(walk_groups<Box>, grid, stream, source, ranking, boxes, fault);
}

} // namespace

size_t tc_nms_workspace_bytes(const tc_nms_problem *p) {
    return kept_box_bytes(*p) + tc_ranking_bytes(p->groups, p->candidates);
}

cudaError_t tc_launch_nms(const tc_nms_problem *p, void *workspace, tc_fault_word *fault,
                          cudaStream_t stream) {
    const score_source source = {*p};
    const unsigned groups = p->groups;
    const auto launch = p->params.overlap ? launch_walks<tc_rotated_box> : launch_walks<tc_box>;
    tc_ranking ranking;
    cudaError_t error =
        tc_start_ranking(source, p->groups, p->candidates,
                         static_cast<char *>(workspace) + kept_box_bytes(*p), stream, &ranking);
    if (!error) error = launch(source, ranking, workspace, fault, stream);
    if (error || p->params.form == TC_NMS_DETECTIONS || is_sole_list(*p)) return error;
    if (p->params.form == TC_NMS_MERGED)
        return tc_launch(merge_groups, {groups, TC_BLOCK_SIZE}, stream, *p);
    return tc_launch(list_groups, {groups + 1, TC_BLOCK_SIZE}, stream, *p, fault);
}
