/* TC_PRIM_RoiAlignLevels is RoiAlign on a pyramid: ROIS [R,5], led by the image, integer LEVELS [R]
 * and up to TC_PYRAMID_LEVELS maps [B,C,H,W], to [R,C,h,w]. Each region is cut from the map that
 * its level counts to, and gives zeros if there is none. Further columns of ROIS are not
 * read. Its parameters are a tc_crop_params. */
#pragma once

#include "plugins/crop/crop.h"

/* The inputs before the maps have a row for each region. */
enum { TC_LEVELS_ROIS, TC_LEVELS_LEVELS, TC_LEVELS_FIRST_MAP };
enum { TC_LEVELS_INPUTS = TC_LEVELS_FIRST_MAP + TC_PYRAMID_LEVELS };
