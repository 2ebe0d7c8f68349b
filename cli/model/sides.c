/* Reads --devices and --precisions, and gives each side its settings. */
#include "cli/model/sides.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"

tc_exit tc_flag_devices(const char *text, void *field) {
    const char *comma = strchr(text, ',');
    if (!comma || comma == text || !comma[1] || strchr(comma + 1, ','))
        return TC_REFUSE("expected two with a comma between, the reference first, got '%s'", text);
    tc_name_pair *both = field;
    free(both->reference);
    both->reference = tc_text("%.*s", (int)(comma - text), text);
    both->subject = comma + 1;
    return TC_EXIT_OK;
}

tc_exit tc_flag_precisions(const char *text, void *field) {
    const tc_name_pair *both = field;
    TC_NEED(tc_flag_devices(text, field));
    if (tc_precision_named(both->reference) && tc_precision_named(both->subject)) return TC_EXIT_OK;
    return TC_REFUSE("each must be fp32, tf32, fp16 or fast, got '%s'", text);
}

void tc_side_settings_free(tc_side_settings *sides) {
    free(sides->devices.reference);
    free(sides->precisions.reference);
}

tc_exit tc_check_sides(const tc_side_settings *sides, const tc_engine_settings *engine) {
    if ((sides->devices.subject && engine->device) ||
        (sides->precisions.subject && engine->precision))
        return TC_REFUSE("--devices replaces --device, and --precisions replaces --precision");
    return TC_EXIT_OK;
}

tc_engine_settings tc_subject_of(const tc_side_settings *sides, const tc_engine_settings *engine) {
    tc_engine_settings subject = *engine;
    if (sides->devices.subject) subject.device = sides->devices.subject;
    if (sides->precisions.subject) subject.precision = sides->precisions.subject;
    return subject;
}

tc_engine_settings tc_reference_of(const tc_side_settings *sides,
                                   const tc_engine_settings *engine) {
    tc_engine_settings reference = *engine;
    if (sides->devices.reference || !sides->precisions.reference)
        reference.device = sides->devices.reference ? sides->devices.reference : "ref";
    reference.precision = sides->precisions.reference ? sides->precisions.reference : "fp32";
    reference.instruction_set = reference.disable = NULL;
    reference.float32_nodes.count = 0;
    reference.strict_device = false;
    return reference;
}
