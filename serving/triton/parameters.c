/* Reads each parameter's text, and refuses what it does not understand. */
#include "serving/triton/parameters.h"

#include "serving/triton/translate.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct setting {
    const char *key, *text;
} setting;

static bool is(setting s, const char *key) {
    return strcmp(s.key, key) == 0;
}

static triton_error refuse(setting s, const char *expected) {
    return tc_triton_error(TRITON_BAD_ARGUMENT, "the parameter '%s' must be %s, not '%s'", s.key,
                           expected, s.text);
}

static triton_error read_number(setting s, double *number) {
    char *end;
    *number = strtod(s.text, &end);
    const bool valid = end != s.text && !*end && *number >= 0 && isfinite(*number);
    return valid ? NULL : refuse(s, "a number of at least 0");
}

static triton_error read_count(setting s, size_t *count) {
    enum { MOST_DIGITS = 18 };
    const size_t digits = strspn(s.text, "0123456789");
    *count = strtoull(s.text, NULL, 10);
    return digits && digits <= MOST_DIGITS && !s.text[digits] ? NULL : refuse(s, "a whole number");
}

static triton_error read_threshold(setting s, float *value, const float **option) {
    double number;
    TC_PASS(read_number(s, &number));
    *value = (float)number;
    *option = value;
    return NULL;
}

static triton_error read_switch(setting s, bool *on) {
    *on = strcmp(s.text, "true") == 0;
    return *on || strcmp(s.text, "false") == 0 ? NULL : refuse(s, "true or false");
}

static triton_error read_precision(setting s, tercel_precision *precision) {
    *precision = strcmp(s.text, "fp32") == 0   ? TERCEL_PRECISION_FP32
                 : strcmp(s.text, "tf32") == 0 ? TERCEL_PRECISION_TF32
                 : strcmp(s.text, "fp16") == 0 ? TERCEL_PRECISION_FP16
                 : strcmp(s.text, "fast") == 0 ? TERCEL_PRECISION_FAST
                                               : TERCEL_PRECISION_DEFAULT;
    return *precision ? NULL : refuse(s, "fp32, tf32, fp16 or fast");
}

static triton_error read_plugins(setting s, const char *folder, tc_parameters *p) {
    TC_PASS(tc_triton_status(tercel_registry_create(NULL, &p->registry)));
    p->options.registry = p->registry;
    for (const char *name = s.text; *(name += strspn(name, ", "));) {
        const int length = (int)strcspn(name, ",");
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%.*s", *name == '/' ? "" : folder, length, name) >=
            PATH_MAX)
            return refuse(s, "a list of paths");
        TC_PASS(tc_triton_status(tercel_registry_load(p->registry, path)));
        name += length;
    }
    return NULL;
}

static triton_error read_setting(setting s, const char *folder, tc_parameters *p) {
    tercel_options *o = &p->options;
    if (is(s, "threads")) return read_count(s, &o->threads);
    if (is(s, "precision")) return read_precision(s, &o->precision);
    if (is(s, "strict_device")) return read_switch(s, &o->strict_device);
    if (is(s, "plan_cache_size")) return read_count(s, &o->plan_cache_size);
    if (is(s, "score_threshold"))
        return read_threshold(s, &p->score_threshold, &o->score_threshold);
    if (is(s, "iou_threshold")) return read_threshold(s, &p->iou_threshold, &o->iou_threshold);
    if (is(s, "nms_max_candidates")) return read_count(s, &o->nms_max_candidates);
    if (is(s, "host_bytes")) return read_count(s, &p->limits.host_bytes);
    if (is(s, "device_bytes")) return read_count(s, &p->limits.device_bytes);
    if (is(s, "time_limit_ms")) return read_number(s, &p->context.time_limit_ms);
    if (is(s, "plugins")) return read_plugins(s, folder, p);
    return tc_triton_error(TRITON_BAD_ARGUMENT, "unknown parameter '%s'", s.key);
}

triton_error tc_read_parameters(json_t *config, const char *folder, tc_parameters *p) {
    enum { USUAL_PLANS = 16 };
    const json_int_t batches = json_integer_value(json_object_get(config, "max_batch_size"));
    *p = (tc_parameters){{TERCEL_INIT(tercel_options), .limits = &p->limits, .log = tc_triton_log,
                          .plan_cache_size = batches > USUAL_PLANS ? batches : USUAL_PLANS},
                         {TERCEL_INIT(tercel_context_options)},
                         {TERCEL_INIT(tercel_limits)}};
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(config, "parameters"), key, value) {
        const char *text = json_string_value(json_object_get(value, "string_value"));
        TC_PASS(read_setting((setting){key, text ? text : ""}, folder, p));
    }
    return NULL;
}
