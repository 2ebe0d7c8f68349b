/* Preloaded into the command. It counts the calls that look a path up, and sends the command the
 * signal in OBSERVER_SIGNAL as it flushes a file to disk for the OBSERVER_FLUSH-th time. With
 * OBSERVER_STALL, that call then never returns. */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static atomic_long lookups, flushes;

static long setting(const char *name) {
    return getenv(name) ? strtol(getenv(name), NULL, 10) : 0;
}

int access(const char *path, int mode) {
    lookups++;
    return REAL(access)(path, mode);
}

int stat(const char *path, struct stat *info) {
    lookups++;
    return REAL(stat)(path, info);
}

int fsync(int file) {
    (void)file;
    if (++flushes != setting("OBSERVER_FLUSH")) return 0;
    raise((int)setting("OBSERVER_SIGNAL"));
    while (setting("OBSERVER_STALL")) pause();
    return 0;
}

__attribute__((destructor)) static void report(void) {
    fprintf(stderr, "%ld flushes, %ld lookups\n", (long)flushes, (long)lookups);
}
