/* The input through which RT-DETR, D-FINE and DEIM learn the width and height to scale boxes to. */
#pragma once

#include "cli/model/feed.h"

/* Its index, or `ports.count`. */
size_t tc_find_size_input(const tc_feed *feed);

/* Gives it the sizes of this run's photos, if there are any and it has no tensor. */
tc_exit tc_fill_size_input(tc_feed *feed);

/* The pair of numbers that an input holds for one item of the batch; false if it holds none. */
bool tc_size_in_input(const tc_feed *feed, size_t index, size_t item, double size[2]);
