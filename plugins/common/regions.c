/* Checks of the inputs that describe regions. */
#include "plugins/common/regions.h"

#include <inttypes.h>

tc_status tc_expect_region_rows(const tc_tensor *rows, const char *what, int64_t regions,
                                int64_t columns) {
    TC_TRY(tc_expect_rank(rows, what, 2, 2));
    TC_REQUIRE(rows->shape.dims[0] >= regions && rows->shape.dims[1] >= columns,
               "%s is %s, but must have %" PRId64 " numbers for each of %" PRId64 " regions", what,
               TC_TENSOR_TEXT(rows), columns, regions);
    return TERCEL_OK;
}

tc_status tc_expect_region_maps(const tc_tensor *maps, const char *what, int64_t regions,
                                int64_t longest) {
    TC_TRY(tc_expect_same_type(maps, what, TERCEL_FLOAT32));
    TC_TRY(tc_expect_rank(maps, what, 4, 4));
    const int64_t *dims = maps->shape.dims;
    TC_REQUIRE(regions == 0 || (dims[0] >= regions && tc_count(maps) > 0),
               "%s is %s, but must have pixels for each of %" PRId64 " regions", what,
               TC_TENSOR_TEXT(maps), regions);
    if (dims[2] > longest || dims[3] > longest)
        return TC_UNSUPPORTED("%s is %s, but a side may be at most %" PRId64, what,
                              TC_TENSOR_TEXT(maps), longest);
    return TERCEL_OK;
}
