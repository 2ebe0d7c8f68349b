/* Numbers and truth values in text. */
#include "vision/text/scan.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

bool tc_scan_number(const char **text, double *value) {
    locale_t with_point = newlocale(LC_ALL_MASK, "C", NULL);
    if (!with_point) return false;
    char *end = NULL;
    *value = strtod_l(*text, &end, with_point);
    const bool found = end != *text;
    if (found && *end == '/') *value /= strtod_l(end + 1, &end, with_point);
    freelocale(with_point);
    *text = end;
    return found && isfinite(*value);
}

bool tc_scan_whole(const char **text, int64_t *value) {
    if (!isdigit((unsigned char)**text)) return false;
    char *end = NULL;
    errno = 0;
    *value = strtoll(*text, &end, 10);
    *text = end;
    return errno == 0;
}

bool tc_is_truth(const char *text, bool *value) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(text, words[i]) != 0) continue;
        *value = i % 2;
        return true;
    }
    return false;
}
