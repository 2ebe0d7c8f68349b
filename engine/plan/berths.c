/* A plain list: the budget allows no more than some hundreds. */
#include "engine/plan/berths.h"

tc_status tc_berths_take(tc_berths *berths, tc_pool *pool, size_t bytes, const tc_berth **berth) {
    enum { SMALLEST = 16 << 10 }; /* smaller tensors are seldom shared among threads */
    *berth = NULL;
    if (bytes < SMALLEST || bytes > berths->largest) return TERCEL_OK;
    size_t i = 0;
    while (i < berths->all.count &&
           !(berths->all.items[i].is_free && berths->all.items[i].bytes == bytes))
        i++;
    if (i == berths->all.count) {
        if (berths->bytes + bytes > berths->budget) return TERCEL_OK;
        berths->bytes += bytes;
        TC_PUSH(pool, &berths->all, ((tc_berth){.offset = -berths->bytes, .bytes = bytes}));
    }
    berths->all.items[i].is_free = false;
    *berth = &berths->all.items[i];
    return TERCEL_OK;
}

bool tc_berths_give_back(tc_berths *berths, size_t offset) {
    for (size_t i = 0; i < berths->all.count; i++)
        if (berths->all.items[i].offset == offset) return berths->all.items[i].is_free = true;
    return false;
}
