/* Gives the model's device a list of kernels of the test's own. */
#include "tests/cuda/variants.h"

#include "engine/api/handles.h"

#include <math.h>
#include <string.h>

static struct {
    const char *name;
    unsigned variant;
    tc_kernel real;
} forced;

static double estimate_forced(const tc_device *device, const tc_node *node, unsigned variant) {
    unsigned wanted = forced.variant;
    for (unsigned next = 0;
         next < forced.real.variants && isinf(forced.real.estimate(device, node, wanted));)
        wanted = next++;
    return variant == wanted ? forced.real.estimate(device, node, variant) : INFINITY;
}

static void replace_kernels(test_graph *g, tercel_model *model) {
    enum { MOST_KERNELS = 512 };
    tc_device *device = model->devices.on[TC_DEVICE];
    if (!device) return;
    gpu_choose_by_estimates(g, model);
    tc_kernel *kept = test_allocate(g, MOST_KERNELS, sizeof *kept);
    const tc_kernel **lists = test_allocate(g, 2, sizeof *lists);
    lists[0] = kept;
    for (const tc_kernel *const *list = device->kernels; *list; list++)
        for (const tc_kernel *kernel = *list; kernel->run; kernel++) {
            const bool is_forced = strcmp(kernel->name, forced.name) == 0;
            if (kernel->flags & TC_ON_TRIAL && !is_forced) continue;
            *kept = *kernel;
            if (is_forced) {
                forced.real = *kernel;
                kept->estimate = estimate_forced;
            }
            cr_assert(++kept < lists[0] + MOST_KERNELS);
        }
    device->kernels = lists;
}

void gpu_force_variant(test_graph *g, const char *kernel, unsigned variant) {
    forced.name = kernel;
    forced.variant = variant;
    g->after_load = replace_kernels;
    g->options.disable = "library-kernels,tuning-cache";
}
