/* libnvidia-ml.so.1, as far as counting the cards goes. As on a real machine, it is a library of
 * its own, and using it does not start CUDA. */
#include <stdlib.h>

/* The toolkit does not always have nvml.h. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { SUCCESS = 0, UNINITIALIZED = 1 };

static _Atomic int users;

int nvmlInit_v2(void) {
    users++;
    return SUCCESS;
}

int nvmlShutdown(void) {
    if (users == 0) return UNINITIALIZED;
    users--;
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    if (users == 0) return UNINITIALIZED;
    const char *text = getenv("TERCEL_SIM_DEVICES");
    *count = text && *text ? (unsigned)strtoul(text, NULL, 10) : 2;
    return SUCCESS;
}
