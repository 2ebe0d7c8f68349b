/* tercel devices: what Tercel can run on here, and why it cannot use the rest. */
#include "tercel/devices.h"

#include <stdlib.h>

#include "cli/base/report.h"
#include "cli/base/text.h"
#include "cli/commands/commands.h"

static const tc_flag devices_flags[] = {
    {"json", NULL, tc_flag_switch, 0, "print the results as JSON"},
    {0},
};

static json_t *unusable(const char *name) {
    return json_pack("{ss sb so}", "device", name, "usable", false, "reason",
                     tc_json_text(tercel_last_error()));
}

/* Opens the device as a load would, so that the answer covers every library that a load needs. */
static json_t *try_device(const char *name) {
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = name};
    tercel_model *model = NULL;
    if (tercel_model_create_empty(&options, &model) != TERCEL_OK) return unusable(name);
    const tercel_device_info *device = tercel_model_device(model);
    json_t *found = json_pack("{ss sb so sb}", "device", device->name, "usable", true, "hardware",
                              tc_json_text(device->description), "simulated", device->simulated);
    tercel_model_free(model);
    return found;
}

static json_t *try_devices(void) {
    json_t *devices = json_array();
    size_t gpus = 0;
    if (tercel_gpu_count(&gpus) != TERCEL_OK) json_array_append_new(devices, unusable("cuda"));
    for (size_t i = 0; i < gpus; i++) {
        char *name = tc_text("cuda:%zu", i);
        json_array_append_new(devices, try_device(name));
        free(name);
    }
    json_array_append_new(devices, try_device("cpu"));
    return devices;
}

static const char *text_in(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void print_devices(const json_t *devices, const char *chosen) {
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        const char *name = text_in(device, "device"), *reason = text_in(device, "reason");
        const bool simulated = json_is_true(json_object_get(device, "simulated"));
        if (reason)
            tc_print_line("%-8s not usable: %s", name, reason);
        else
            tc_print_line("%-8s %s%s", name, simulated ? "simulated " : "",
                          text_in(device, "hardware"));
    }
    tc_print_line("The default device is %s.", chosen ? chosen : "not usable");
}

static tc_exit devices_main(char **arguments) {
    bool json = false;
    const tc_flag_group groups[] = {{"Options", devices_flags, &json}, {0}};
    tc_list operands = {0};
    const tc_exit status = tc_parse_flags(&tc_devices_command, groups, arguments, &operands);
    tc_list_clear(&operands, NULL);
    TC_NEED(status);
    json_t *devices = try_devices(), *automatic = try_device("auto");
    const char *chosen = text_in(automatic, "reason") ? NULL : text_in(automatic, "device");
    if (json)
        tc_json_finish(json_pack("{sO ss?}", "devices", devices, "default", chosen));
    else
        print_devices(devices, chosen);
    json_decref(devices);
    json_decref(automatic);
    return TC_EXIT_OK;
}

const tc_command tc_devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the devices that were found, and say why any cannot be used",
    .examples = "  tercel devices\n"
                "  tercel devices --json\n",
    .main = devices_main,
};
