/* Whose fault it is, when a kernel has found bad data.
 *
 * A CUDA graph holds the address of the word that its kernels report to, so runs cannot have one
 * each. Instead the word is emptied, in the stream's order, between runs that only queue their work
 * and one that waits. The caller's own graphs run at times unknown to us, so they have another. */
#pragma once

#include "cuda/device.h"

/* After the stream has been waited for: fails if the run in progress has met a fault. */
tc_status tc_take_fault(tc_cuda_queue *queue);

/* Entries of tc_backend. */
tc_status tc_cuda_set_faults_aside(tc_queue *queue);
tc_status tc_cuda_check_queued(tc_queue *queue);
tc_status tc_cuda_check_captured(tc_queue *queue);
