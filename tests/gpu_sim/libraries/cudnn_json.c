/* A plan's JSON is the real cuDNN's, with one more member at its start: the rig's own record of the
 * plan, in hexadecimal. The real cuDNN still reads and checks all the rest. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu_sim/libraries/cudnn.h"
#include "tests/gpu_sim/runtime/call.h"

#define OPENING "{\"simulatedProgram\":\""

static const char DIGITS[] = "0123456789abcdef";

/* A quote and a comma follow the digits, and the comma takes the place of the real opening brace.
 */
size_t sim_json_growth(const sim_program *program) {
    return strlen(OPENING) + 2 * sim_program_bytes(program->count) + 1;
}

void sim_add_program_to_json(const sim_program *program, char *json, size_t length) {
    const uint8_t *bytes = (const uint8_t *)program;
    memmove(json + sim_json_growth(program), json, length);
    json = mempcpy(json, OPENING, strlen(OPENING));
    for (size_t i = 0; i < sim_program_bytes(program->count); i++) {
        *json++ = DIGITS[bytes[i] / 16];
        *json++ = DIGITS[bytes[i] % 16];
    }
    json[0] = '"';
    json[1] = ',';
}

static int value_of(char digit) {
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

sim_program *sim_program_from_json(const char *json, size_t length) {
    const size_t opening = strlen(OPENING);
    if (length < opening || memcmp(json, OPENING, opening) != 0) return NULL;
    const char *digits = json + opening, *end = memchr(digits, '"', length - opening);
    const size_t count = end ? (size_t)(end - digits) / 2 : 0;
    if (count < sizeof(sim_program)) return NULL;
    sim_program *program = sim_new(count);
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)program)[i] =
            (uint8_t)(16 * value_of(digits[2 * i]) + value_of(digits[2 * i + 1]));
    if (count == sim_program_bytes(program->count)) return program;
    free(program);
    return NULL;
}
