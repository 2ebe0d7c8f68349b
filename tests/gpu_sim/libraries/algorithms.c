/* Keeps the list of algorithms that have been called, and hands out their times and defects. */
#include "tests/gpu_sim/libraries/algorithms.h"

#include <stdlib.h>
#include <string.h>

#include "tests/gpu_sim/runtime/call.h"

static sim_algorithm *algorithms;
static int algorithm_count;
static struct planted {
    sim_defect defect;
    int first, count;
    int64_t sound_calls;
} planted;

static int parse_count(const char *variable, const char *text) {
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > INT32_MAX)
        sim_fault("%s needs a number, not '%s'", variable, text);
    return (int)value;
}

__attribute__((constructor)) static void read_defect(void) {
    const char *text = getenv("TERCEL_SIM_DEFECT");
    if (!text || !*text) return;
    if (strncmp(text, "refuse:", strlen("refuse:")) == 0)
        planted.defect = SIM_REFUSES;
    else if (strncmp(text, "wrong:", strlen("wrong:")) == 0)
        planted.defect = SIM_IS_WRONG;
    else
        sim_fault("TERCEL_SIM_DEFECT is refuse:N or wrong:N, not '%s'", text);
    planted.count = parse_count("TERCEL_SIM_DEFECT", strchr(text, ':') + 1);
}

size_t sim_library_version(const char *variable, size_t real) {
    const char *text = getenv(variable);
    return text && *text ? (size_t)parse_count(variable, text) : real;
}

void sim_set_defect(sim_defect defect, int first, int count, int64_t sound_calls) {
    SIM_RELEASE();
    planted = (struct planted){
        .defect = defect, .first = first, .count = count, .sound_calls = sound_calls};
}

int sim_read_algorithms(sim_algorithm *list, int capacity) {
    SIM_RELEASE();
    for (int i = 0; i < capacity && i < algorithm_count; i++) list[i] = algorithms[i];
    return algorithm_count;
}

/* FNV-1a. */
uint64_t sim_mix(uint64_t problem, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        problem = (problem ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return problem;
}

static int number_of(uint64_t identity) {
    for (int i = 0; i < algorithm_count; i++)
        if (algorithms[i].identity == identity) return i;
    sim_algorithm *grown = realloc(algorithms, (algorithm_count + 1) * sizeof *grown);
    if (!grown) sim_fault("the host has no room for another algorithm");
    algorithms = grown;
    algorithms[algorithm_count] = (sim_algorithm){.identity = identity};
    return algorithm_count++;
}

sim_algorithm sim_call_algorithm(uint64_t problem, int place) {
    /* The heuristics' favourite is neither the fastest nor the slowest. */
    static const double TIMES[] = {4, 2, 7, 5, 3, 1, 6};
    const int number = number_of(sim_mix(problem, &place, sizeof place));
    sim_algorithm *a = &algorithms[number];
    const bool is_planted = number >= planted.first && number - planted.first < planted.count;
    a->defect = ++a->calls > planted.sound_calls && is_planted ? planted.defect : SIM_SOUND;
    a->milliseconds = a->defect ? 0.5 : TIMES[place % (sizeof TIMES / sizeof *TIMES)];
    return *a;
}
