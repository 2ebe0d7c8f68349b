/* The outputs of TC_PRIM_DistinctRegions, for R regions in all. */
#pragma once

enum {
    TC_DISTINCT_ROIS,   /* [R,4]: the distinct regions, then zeros */
    TC_DISTINCT_IMAGES, /* int64 [R]: the image of each, then zeros */
    TC_DISTINCT_PLACES, /* int64 [R]: where each given region is among them */
    TC_DISTINCT_COUNT,  /* int64 [1]: how many they are */
    TC_DISTINCT_OUTPUTS
};
