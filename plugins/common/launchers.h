/* The launchers in the plugins' .cu files, as their host sides call them. */
#pragma once

#include "cuda/kernels/fault.h"
#include "plugins/common/live.h"
#include "plugins/crop/crop.h"
#include "plugins/grid_sample/grid_sample.h"
#include "plugins/keypoints/keypoints.h"
#include "plugins/nms/nms.h"
#include "plugins/non_zero/non_zero.h"
#include "plugins/paste_masks/paste_masks.h"
#include "plugins/pixels/pixels.h"
#include "plugins/rotated/rotated.h"
#include "plugins/top_k/top_k.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Besides the room for `kept` and `counts`. */
size_t tc_nms_workspace_bytes(const tc_nms_problem *p);
cudaError_t tc_launch_nms(const tc_nms_problem *p, void *workspace, tc_fault_word *fault,
                          cudaStream_t stream);

/* `workspace` has tc_ranking_bytes(p->lanes, p->length). */
cudaError_t tc_launch_top_k(const tc_top_k_problem *p, void *workspace, cudaStream_t stream);

cudaError_t tc_launch_crop(const tc_crop_problem *p, tc_live_regions live, tc_fault_word *fault,
                           cudaStream_t stream);
cudaError_t tc_launch_paste_masks(const tc_paste_problem *p, tc_live_regions live,
                                  cudaStream_t stream);
cudaError_t tc_launch_find_keypoints(const tc_keypoints_problem *p, tc_live_regions live,
                                     cudaStream_t stream);
cudaError_t tc_launch_grid_sample(const tc_grid_problem *p, int *overflow, cudaStream_t stream);

cudaError_t tc_launch_pixels(const tc_pixels_problem *p, int *overflow, cudaStream_t stream);
cudaError_t tc_launch_drop_rotated(const tc_rotated_problem *p, cudaStream_t stream);
cudaError_t tc_launch_non_zero(const tc_non_zero_problem *p, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
