/* Serves one model from several threads:  serve demo/detector.onnx WORKERS REQUESTS [MEMORY_MIB]
 * For a model with one float32 input whose only free size is the batch. Ctrl-C cancels the runs in
 * progress. A real server would take requests from its own queue, and send the outputs back. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tercel/tercel.h>
#include <unistd.h>

enum { MOST_WORKERS = 64, MOST_BATCH = 4, MOST_RANK = 10 };

typedef struct server {
    tercel_model *model;
    float *samples; /* stands in for the requests' data */
    long requests;
    atomic_long next_request, served, cancelled, failed, working;
    atomic_bool stopping;
    tercel_cancel_flag cancel;
} server;

typedef struct worker {
    server *server;
    tercel_context *context;
    pthread_t thread;
} worker;

static void require(bool success, const char *reason) {
    if (success) return;
    fprintf(stderr, "serve: %s\n", reason ? reason : tercel_last_error());
    exit(EXIT_FAILURE);
}

static void log_line(void *stream, tercel_log_level level, const char *message) {
    fprintf(stream, "%s: %s\n", level == TERCEL_LOG_WARNING ? "warning" : "info", message);
}

/* The application's allocator. This one only counts the blocks that are out. */
static void *allocate(void *blocks, size_t bytes, size_t alignment) {
    void *memory;
    if (posix_memalign(&memory, alignment, bytes) != 0) return NULL;
    ++*(atomic_long *)blocks;
    return memory;
}

static void release(void *blocks, void *memory) {
    --*(atomic_long *)blocks;
    free(memory);
}

static tercel_model *load(const char *path, size_t memory_bytes, atomic_long *blocks) {
    const tercel_allocator allocator = {TERCEL_INIT(tercel_allocator), allocate, release, blocks};
    const tercel_limits limits = {TERCEL_INIT(tercel_limits), .host_bytes = memory_bytes};
    const tercel_options options = {TERCEL_INIT(tercel_options), .limits = &limits,
                                    .allocator = &allocator, .log = log_line, .log_user = stderr};
    tercel_model *model;
    require(tercel_model_load(path, &options, &model) == TERCEL_OK, NULL);
    return model;
}

static float *make_samples(const tercel_port *input) {
    require(input && input->rank > 0 && input->shape[0] < 0, "the model has no free batch");
    size_t count = MOST_BATCH;
    for (size_t axis = 1; axis < input->rank; axis++) {
        require(input->shape[axis] > 0, "only the batch may be free");
        count *= (size_t)input->shape[axis];
    }
    float *samples = calloc(count, sizeof *samples);
    require(samples, "out of memory");
    return samples;
}

static tercel_status run_batch(const worker *w, int64_t batch) {
    const tercel_port *input = tercel_model_input(w->server->model, 0);
    int64_t shape[MOST_RANK];
    memcpy(shape, input->shape, input->rank * sizeof *shape);
    shape[0] = batch;
    const tercel_tensor tensor = {TERCEL_INIT(tercel_tensor), .type = TERCEL_FLOAT32,
                                  .rank = input->rank, .shape = shape, .data = w->server->samples};
    const tercel_status status = tercel_context_set_input(w->context, input->name, &tensor);
    return status == TERCEL_OK ? tercel_context_run(w->context) : status;
}

/* Runs each shape once, so that no request pays for planning. The largest sizes the buffers. */
static void warm_up(worker *w) {
    const tercel_context_options options = {TERCEL_INIT(tercel_context_options),
                                            .time_limit_ms = 60000};
    require(tercel_context_create(w->server->model, &options, &w->context) == TERCEL_OK, NULL);
    tercel_context_set_cancel_flag(w->context, &w->server->cancel);
    for (int64_t batch = MOST_BATCH; batch > 0; batch--)
        require(run_batch(w, batch) == TERCEL_OK, NULL);
}

static void *work(void *argument) {
    const worker *w = argument;
    server *s = w->server;
    for (long request; !s->stopping && (request = s->next_request++) < s->requests;) {
        const tercel_status status = run_batch(w, 1 + request % MOST_BATCH);
        if (status == TERCEL_OK) {
            s->served++; /* tercel_context_output() has the answer, until the next run */
        } else if (status == TERCEL_ERROR_CANCELLED) {
            s->cancelled++;
        } else { /* only this request is lost: the context is good for the next */
            s->failed++;
            fprintf(stderr, "request %ld: %s\n", request, tercel_last_error());
        }
    }
    if (--s->working == 0) kill(getpid(), SIGTERM); /* wakes the main thread */
    return NULL;
}

/* Returns when the requests are done, or soon after one of `signals`. */
static void serve(server *s, worker *workers, long count, const sigset_t *signals) {
    s->working = count;
    for (worker *w = workers; w < workers + count; w++)
        require(pthread_create(&w->thread, NULL, work, w) == 0, "cannot start a thread");
    int received;
    sigwait(signals, &received);
    s->stopping = true;
    tercel_cancel_flag_set(&s->cancel, true);
    for (worker *w = workers; w < workers + count; w++) pthread_join(w->thread, NULL);
}

int main(int argc, char **argv) {
    require(argc == 4 || argc == 5, "usage: serve MODEL.onnx WORKERS REQUESTS [MEMORY_MIB]");
    const long count = strtol(argv[2], NULL, 10);
    require(count >= 1 && count <= MOST_WORKERS, "WORKERS must be from 1 to 64");
    sigset_t signals; /* blocked before any thread starts, so that only sigwait() gets them */
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    atomic_long blocks = 0;
    const size_t memory_bytes = argc == 5 ? strtoul(argv[4], NULL, 10) << 20 : 0;
    server s = {load(argv[1], memory_bytes, &blocks), .requests = strtol(argv[3], NULL, 10)};
    s.samples = make_samples(tercel_model_input(s.model, 0));
    worker workers[MOST_WORKERS];
    for (worker *w = workers; w < workers + count; w++) {
        w->server = &s;
        warm_up(w);
    }
    printf("ready on %s, holding %zu bytes\n", tercel_model_device(s.model)->name,
           tercel_model_memory(s.model, TERCEL_HOST));
    fflush(stdout);

    serve(&s, workers, count, &signals);
    printf("%ld served, %ld cancelled, %ld failed, holding %zu bytes, at most %zu\n", +s.served,
           +s.cancelled, +s.failed, tercel_model_memory(s.model, TERCEL_HOST),
           tercel_model_peak_memory(s.model, TERCEL_HOST));

    for (worker *w = workers; w < workers + count; w++) tercel_context_free(w->context);
    tercel_model_free(s.model);
    free(s.samples);
    require(blocks == 0, "memory has leaked");
    return s.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
