/* Transposes a small matrix by squares. */
#include "engine/cpu/kernels/transpose.h"

/* `lanes` are stored in each of the target's rows. */
TC_INLINE void move_square(tc_rows source, int64_t rows, int64_t columns, tc_rows target,
                           int64_t lanes) {
    tc_vec square[TC_LANES];
    tc_load_transposed(source.data, source.pitch, rows, columns, square);
    TC_FOR (i, TC_LANES)
        if (i < columns) tc_store_some(target.data + i * target.pitch, square[i], lanes);
}

void tc_transpose(tc_rows source, int64_t rows, int64_t columns, tc_rows target, bool pads) {
    for (int64_t r = 0; r < rows; r += TC_LANES)
        for (int64_t c = 0; c < columns; c += TC_LANES) {
            const tc_rows from = tc_rows_from(source, r, c), to = tc_rows_from(target, c, r);
            if (rows - r >= TC_LANES && columns - c >= TC_LANES)
                move_square(from, TC_LANES, TC_LANES, to, TC_LANES);
            else
                move_square(from, rows - r, columns - c, to, pads ? TC_LANES : rows - r);
        }
}
