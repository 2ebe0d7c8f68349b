/* Tells the caller's log what the tuner measures. */
#pragma once

#include "cuda/ops/linear.h"
#include "cuda/tuning/table.h"

/* One line, "timed LAYER; KERNEL; LEVEL RANK; TIME us", which bench/gpu_check/layers.py reads. */
void tc_note_timing(const tc_setup *trial, tc_choice choice, float milliseconds);
