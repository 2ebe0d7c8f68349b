/* Criterion starts its own program again for each test. A kernel that has not been told of qemu
 * refuses to run that, so this takes the place of the C library's execve(). */
#include <errno.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_WORDS = 64 };

/* The one of the tested processors that has this one's instructions. */
static char *emulated_processor(void) {
    if (getauxval(AT_HWCAP2) & HWCAP2_I8MM) return "max,pauth=off";
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? "cortex-a76" : "cortex-a53";
}

__attribute__((visibility("default"))) int execve(const char *path, char *const argv[],
                                                  char *const envp[]) {
    syscall(SYS_execve, path, argv, envp);
    if (errno != ENOEXEC) return -1;
    char *line[MOST_WORDS] = {QEMU, "-L",    QEMU_PREFIX, "-cpu", emulated_processor(),
                              "-0", argv[0], (char *)path};
    for (int i = 1, at = 8; argv[i] && at < MOST_WORDS - 1;) line[at++] = argv[i++];
    return (int)syscall(SYS_execve, line[0], line, envp);
}
