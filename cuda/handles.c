/* A list that only grows, so it is searched without a lock. */
#include "cuda/handles.h"

#include "cuda/context.h"

#include <stdatomic.h>

typedef struct loan {
    tc_status (*create)(void **handle);
    unsigned long long context_id;
    void *handle;
    atomic_bool lent;
    struct loan *next;
} loan;

static loan *_Atomic loans;

static loan *take_idle(const loan *like) {
    for (loan *l = loans; l; l = l->next)
        if (l->create == like->create && l->context_id == like->context_id &&
            !atomic_exchange(&l->lent, true))
            return l;
    return NULL;
}

/* It outlives the model, so it cannot come from the model's allocator. */
static tc_status add(const loan *like, loan **added) {
    loan *l = tc_allocate(&tc_system_allocator, sizeof *l);
    TC_TRY_MEMORY(l);
    *l = (loan){.create = like->create, .context_id = like->context_id, .lent = true};
    const tc_status status = l->create(&l->handle);
    if (status != TERCEL_OK) {
        tc_release(&tc_system_allocator, l);
        return status;
    }
    while (!atomic_compare_exchange_weak(&loans, &l->next, l)) continue;
    *added = l;
    return TERCEL_OK;
}

static void give_back(void *argument) {
    ((loan *)argument)->lent = false;
}

tc_status tc_cuda_borrow_handle(tc_pool *pool, const tc_cuda_device *device,
                                tc_status (*create)(void **handle), void **handle) {
    loan wanted = {.create = create};
    TC_TRY(tc_cuda_context_id(device, &wanted.context_id));
    loan *found = take_idle(&wanted);
    if (!found) TC_TRY(add(&wanted, &found));
    *handle = found->handle;
    return tc_pool_defer(pool, give_back, found);
}
