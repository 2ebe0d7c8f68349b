/* What one more kernel costs, for each way of ordering kernels. */
#include "bench/card/timing.cuh"

namespace {

constexpr int KERNELS = 192, THREADS = 256, MOST_BRANCHES = 8;

/* Adds one to each element, in place, so that every kernel reads what the one before it wrote. */
__global__ void count_up(int4 *counts) {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
#endif
    if (!counts) return;
    int4 &own = counts[blockIdx.x * blockDim.x + threadIdx.x];
    own = make_int4(own.x + 1, own.y + 1, own.z + 1, own.w + 1);
}

struct workload {
    const char *name;
    int blocks;
    bool is_empty;
};

/* Each branch has its own stream and counts. Branch 0 is the trunk. */
struct bench {
    workload work;
    cudaStream_t streams[MOST_BRANCHES];
    int4 *counts[MOST_BRANCHES];
    cudaEvent_t mark;

    explicit bench(workload chosen) : work(chosen) {
        MUST(cudaEventCreateWithFlags(&mark, cudaEventDisableTiming));
        for (int branch = 0; branch < MOST_BRANCHES; branch++) {
            streams[branch] = new_stream();
            MUST(cudaMalloc(&counts[branch], sizeof(int4) * work.blocks * THREADS));
        }
    }

    /* A dependent launch may start before the kernel ahead of it has ended. */
    void launch(int kernels, int branch = 0, bool dependent = false) const {
        cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
        early.val.programmaticStreamSerializationAllowed = 1;
        const cudaLaunchConfig_t config = {dim3(work.blocks), dim3(THREADS), 0,
                                           streams[branch],   &early,        dependent};
        for (int i = 0; i < kernels; i++)
            MUST(cudaLaunchKernelEx(&config, count_up, work.is_empty ? nullptr : counts[branch]));
    }

    void order(int earlier, int later) const {
        MUST(cudaEventRecord(mark, streams[earlier]));
        MUST(cudaStreamWaitEvent(streams[later], mark));
    }

    void launch_in_branches(int branches, int length) const {
        for (int done = 0; done < KERNELS; done += branches * length) {
            for (int branch = 1; branch < branches; branch++) order(0, branch);
            for (int branch = 0; branch < branches; branch++) launch(length, branch);
            for (int branch = 1; branch < branches; branch++) order(branch, 0);
        }
    }

    cudaGraph_t capture(const action &enqueue) const {
        cudaGraph_t graph;
        MUST(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
        enqueue();
        MUST(cudaStreamEndCapture(streams[0], &graph));
        return graph;
    }

    action replay_of(cudaGraph_t graph) const {
        cudaGraphExec_t ready;
        MUST(cudaGraphInstantiate(&ready, graph));
        return [ready, stream = streams[0]] { MUST(cudaGraphLaunch(ready, stream)); };
    }

    void print(const std::string &way, const action &enqueue) const {
        print_row(work.name, way, device_us(streams[0], enqueue) / KERNELS);
    }

    void print_graph(const std::string &way, const action &enqueue) const {
        print(way, replay_of(capture(enqueue)));
    }
};

cudaGraph_t chain_of_children(cudaGraph_t child) {
    cudaGraph_t graph;
    MUST(cudaGraphCreate(&graph, 0));
    cudaGraphNode_t last = nullptr;
    for (int i = 0; i < KERNELS; i++) {
        cudaGraphNode_t before = last;
        MUST(cudaGraphAddChildGraphNode(&last, graph, i ? &before : nullptr, i > 0, child));
    }
    return graph;
}

void print_chains(const bench &b) {
    b.print("stream", [&] { b.launch(KERNELS); });
    b.print_graph("graph", [&] { b.launch(KERNELS); });
    b.print("graph of child graphs",
            b.replay_of(chain_of_children(b.capture([&] { b.launch(1); }))));
    b.print_graph("graph with a memset before each", [&] {
        for (int i = 0; i < KERNELS; i++) {
            MUST(cudaMemsetAsync(b.counts[1], 0, sizeof(int4), b.streams[0]));
            b.launch(1);
        }
    });
    int major;
    MUST(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    if (major >= 9)
        b.print_graph("graph of dependent launches", [&] { b.launch(KERNELS, 0, true); });
}

void print_branches(const bench &b) {
    for (int branches : {2, 4, MOST_BRANCHES})
        for (int length : {1, 4, KERNELS / branches})
            b.print_graph("graph that forks into " + std::to_string(branches) + " chains of " +
                              std::to_string(length),
                          [&] { b.launch_in_branches(branches, length); });
}

} // namespace

void print_launches() {
    const workload workloads[] = {{"empty in 1 block", 1, true},
                                  {"empty in 512 blocks", 512, true},
                                  {"updates 128 KiB in 32 blocks", 32, false},
                                  {"updates 2 MiB in 512 blocks", 512, false}};
    puts("kernel,order,us");
    for (const workload &work : workloads) {
        const bench b(work);
        print_chains(b);
        print_branches(b);
        print_row(work.name, "alone in a graph with the host's wait",
                  round_trip_us(b.streams[0], b.replay_of(b.capture([&] { b.launch(1); }))));
    }
}
