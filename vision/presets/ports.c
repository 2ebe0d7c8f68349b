/* Finds a model's inputs and outputs as presets name them, and describes them in messages. */
#include "vision/presets/fitting.h"

#include <inttypes.h>
#include <string.h>

#include "vision/text/scan.h"

enum { MOST_LISTED = 12 };

size_t tc_port_count(const tc_fitting *f, tc_port_side side) {
    return side == TC_INPUTS ? f->model->input_count : f->model->output_count;
}

const tercel_port *tc_port_at(const tc_fitting *f, tc_port_side side, size_t index) {
    return side == TC_INPUTS ? f->model->inputs[index] : f->model->outputs[index];
}

static tc_port_choice find_name(const tc_fitting *f, tc_port_side side, const char *name,
                                const char *suffix) {
    const size_t length = strlen(name);
    for (size_t i = 0; i < tc_port_count(f, side); i++) {
        const char *own = tc_port_at(f, side, i)->name;
        if (strncmp(own, name, length) == 0 && strcmp(own + length, suffix) == 0)
            return (tc_port_choice){.given = true, .index = i};
    }
    return (tc_port_choice){0};
}

tc_port_choice tc_match_port(const tc_fitting *f, tc_port_side side, const char *name) {
    tc_port_choice found = find_name(f, side, name, "");
    if (!found.given) found = find_name(f, side, name, ":0");
    int64_t position = 0;
    if (!found.given && tc_scan_whole(&name, &position) && !*name &&
        (size_t)position < tc_port_count(f, side))
        found = (tc_port_choice){.given = true, .index = (size_t)position};
    return found;
}

static tc_port_choice find_with_columns(const tc_fitting *f, tc_port_side side, const char *text,
                                        const char **columns) {
    const tc_port_choice whole = tc_match_port(f, side, text);
    const char *bracket = strrchr(text, '[');
    if (whole.given || !bracket || !columns) return whole;
    const tc_port_choice part =
        tc_match_port(f, side, tc_arena_copy(f->arena, text, (size_t)(bracket - text)));
    if (part.given) *columns = bracket;
    return part;
}

tercel_status tc_choose_port(tc_fitting *f, tc_port_side side, tc_key key, tc_port_choice *choice,
                             const char **columns) {
    tc_setting *setting = &f->settings[key];
    if (columns) *columns = "";
    if (!setting->given) return TERCEL_OK;
    for (const char *rest = setting->node->text; rest;) {
        setting->given = strcasecmp(rest, "none") != 0;
        if (!setting->given) return TERCEL_OK;
        *choice = find_with_columns(f, side, tc_next_alternative(f->arena, &rest), columns);
        if (choice->given) return TERCEL_OK;
    }
    return TC_REFUSE_KEY(f->settings, key, "there is no %s '%.80s'",
                         side == TC_INPUTS ? "input" : "output", setting->node->text);
}

int64_t tc_port_size(const tercel_port *port, int axis) {
    const int64_t index = axis < 0 ? (int64_t)port->rank + axis : axis;
    return port->has_shape && index >= 0 && index < (int64_t)port->rank ? port->shape[index] : -1;
}

const char *tc_describe_port(const tc_fitting *f, const tercel_port *port) {
    const char *sizes = "";
    for (size_t i = 0; port->has_shape && i < port->rank; i++) {
        const char *size =
            port->shape[i] < 0 ? "?" : tc_arena_format(f->arena, "%" PRId64, port->shape[i]);
        sizes = tc_arena_format(f->arena, "%s%s%s", sizes, i ? "," : "", size);
    }
    return tc_arena_format(f->arena, "'%.80s' %s [%s]", port->name, tercel_type_name(port->type),
                           port->has_shape ? sizes : "any shape");
}

const char *tc_describe_ports(const tc_fitting *f, tc_port_side side) {
    const size_t count = tc_port_count(f, side);
    const char *list = count ? "" : "nothing";
    for (size_t i = 0; i < count && i < MOST_LISTED; i++)
        list = tc_arena_join(f->arena, list, tc_describe_port(f, tc_port_at(f, side, i)));
    if (count <= MOST_LISTED) return list;
    return tc_arena_format(f->arena, "%s and %zu more", list, count - MOST_LISTED);
}

tc_port_choice tc_plugin_output(const tc_fitting *f, size_t nth) {
    for (size_t i = 0; i < f->model->output_count; i++) {
        const tercel_port *port = f->model->outputs[i];
        if (strstr(port->producer, "NMS") && port->producer_output == nth)
            return (tc_port_choice){.given = true, .index = i};
    }
    return (tc_port_choice){0};
}

bool tc_has_plugin_outputs(const tc_fitting *f) {
    return tc_plugin_output(f, 1).given && tc_plugin_output(f, 2).given &&
           tc_plugin_output(f, 3).given;
}
