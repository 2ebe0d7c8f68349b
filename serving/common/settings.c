/* Reads each setting's text, and refuses what it does not understand. */
#include "serving/common/settings.h"

#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct setting {
    const char *key, *text;
    tc_serving_settings *settings;
} setting;

static bool is(setting s, const char *key) {
    return strcmp(s.key, key) == 0;
}

static tercel_status refuse(setting s, const char *expected) {
    snprintf(s.settings->problem, sizeof s.settings->problem, "'%s' must be %s, not '%s'", s.key,
             expected, s.text);
    return TERCEL_ERROR_ARGUMENT;
}

/* The host program may have a locale with a decimal comma. */
static double read_in_c_locale(const char *text, char **end) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    const double number = strtod_l(text, end, plain);
    freelocale(plain);
    return number;
}

static tercel_status read_number(setting s, double *number) {
    char *end;
    *number = read_in_c_locale(s.text, &end);
    const bool valid = end != s.text && !*end && *number >= 0 && isfinite(*number);
    return valid ? TERCEL_OK : refuse(s, "a number of at least 0");
}

static tercel_status read_count(setting s, size_t *count) {
    enum { MOST_DIGITS = 18 };
    const size_t digits = strspn(s.text, "0123456789");
    *count = strtoull(s.text, NULL, 10);
    return digits && digits <= MOST_DIGITS && !s.text[digits] ? TERCEL_OK
                                                              : refuse(s, "a whole number");
}

static tercel_status read_threshold(setting s, float *value, const float **option) {
    double number;
    const tercel_status status = read_number(s, &number);
    *value = (float)number;
    *option = value;
    return status;
}

static tercel_status read_switch(setting s, bool *on) {
    *on = strcasecmp(s.text, "true") == 0 || strcmp(s.text, "1") == 0;
    return *on || strcasecmp(s.text, "false") == 0 || strcmp(s.text, "0") == 0
               ? TERCEL_OK
               : refuse(s, "true or false");
}

static tercel_status read_precision(setting s, tercel_precision *precision) {
    *precision = strcmp(s.text, "fp32") == 0   ? TERCEL_PRECISION_FP32
                 : strcmp(s.text, "tf32") == 0 ? TERCEL_PRECISION_TF32
                 : strcmp(s.text, "fp16") == 0 ? TERCEL_PRECISION_FP16
                 : strcmp(s.text, "fast") == 0 ? TERCEL_PRECISION_FAST
                                               : TERCEL_PRECISION_DEFAULT;
    return *precision ? TERCEL_OK : refuse(s, "fp32, tf32, fp16 or fast");
}

static tercel_status read_plugins(setting s, const char *folder, tc_serving_settings *p) {
    tercel_status status = tercel_registry_create(NULL, &p->registry);
    p->options.registry = p->registry;
    for (const char *name = s.text; !status && *(name += strspn(name, ", "));) {
        const int length = (int)strcspn(name, ",");
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%.*s", *name == '/' ? "" : folder, length, name) >=
            PATH_MAX)
            return refuse(s, "a list of paths");
        status = tercel_registry_load(p->registry, path);
        name += length;
    }
    if (status) snprintf(p->problem, sizeof p->problem, "'%s': %s", s.key, tercel_last_error());
    return status;
}

void tc_serving_settings_start(tc_serving_settings *p) {
    *p = (tc_serving_settings){{TERCEL_INIT(tercel_options), .limits = &p->limits},
                               {TERCEL_INIT(tercel_context_options)},
                               {TERCEL_INIT(tercel_limits)}};
}

tercel_status tc_serving_settings_read(tc_serving_settings *p, const char *key, const char *text,
                                       const char *folder) {
    const setting s = {key, text, p};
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
    if (is(s, "plugins") && folder) return read_plugins(s, folder, p);
    snprintf(p->problem, sizeof p->problem, "'%s' is unknown", key);
    return TERCEL_ERROR_ARGUMENT;
}
