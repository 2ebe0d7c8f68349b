/* A comparison as one page without scripts: findings, a plot of error by layer, and tables. */
#include "tools/accuracy/compare.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

/* As with tc_builder, the first failure sticks. */
typedef struct page {
    tc_pool *pool;
    const tercel_comparison *result;
    char *text;
    size_t size, capacity;
    bool failed;
} page;

static void put(page *p, const char *bytes, size_t size) {
    while (!p->failed && p->capacity - p->size < size) {
        p->text = tc_pool_grow(p->pool, p->text, &p->capacity, 1);
        p->failed = !p->text;
    }
    if (p->failed || size == 0) return;
    memcpy(p->text + p->size, bytes, size);
    p->size += size;
}

static void markup(page *p, const char *text) {
    put(p, text, strlen(text));
}

/* For markup and numbers, which are short; never for names. */
TC_PRINTF(2) static void format(page *p, const char *pattern, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(line, sizeof line, pattern, arguments);
    va_end(arguments);
    markup(p, line);
}

/* With Unicode's own line breaks, and the marks that turn the rest of a line round. */
static bool is_control(utf8proc_int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_CC || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Control characters and bytes that are not UTF-8 are escaped as \xNN. */
static void text(page *p, const char *rest) {
    while (*rest) {
        utf8proc_int32_t code;
        const utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)rest, -1, &code);
        const bool escaped = size < 0 || is_control(code);
        if (escaped)
            format(p, "\\x%02x", (uint8_t)*rest);
        else if (strchr("<>&\"'", *rest))
            format(p, "&#%d;", *rest);
        else
            put(p, rest, (size_t)size);
        rest += escaped ? 1 : size;
    }
}

static void element(page *p, const char *tag, const char *content) {
    format(p, "<%s>", tag);
    text(p, content);
    format(p, "</%s>", tag);
}

static const char STYLE[] =
    ":root{color-scheme:light dark;--ink:#1d2430;--paper:#fff;--faint:#5c6675;--rule:#dde1e7;"
    "--total:#8793a5;--own:#1f6fd0;--bad:#c62828;--good:#1b7a3d;--tint:#fdecec}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e8ee;--paper:#14181f;--faint:#9aa5b5;"
    "--rule:#2d3440;--own:#6cb0ff;--bad:#ff7b72;--good:#56d364;--tint:#3a1d1f}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1180px;margin:2em auto;padding:0 1em;overflow-wrap:anywhere}\n"
    "h1{font-size:1.5em;margin-bottom:.2em}h2{font-size:1.1em;margin:1.8em 0 .4em}\n"
    "p{margin:.3em 0;color:var(--faint)}.good{color:var(--good)}.bad{color:var(--bad)}\n"
    "svg{width:100%;height:auto}svg text{font-size:12px;fill:var(--faint)}\n"
    "line{stroke:var(--rule)}line.culprit{stroke:var(--bad);stroke-dasharray:4 3}\n"
    "path{fill:none;stroke:var(--total);stroke-width:1.5;stroke-linejoin:round}\n"
    "circle{fill:var(--own)}circle.wrong,svg text.culprit{fill:var(--bad)}\n"
    "table{border-collapse:collapse;width:100%;font-size:13px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:2px 8px;text-align:left;border-bottom:1px solid var(--rule)}\n"
    "th{position:sticky;top:0;background:var(--paper);white-space:nowrap}\n"
    ".n{text-align:right;white-space:nowrap}\n"
    "tr.wrong{background:var(--tint)}tr:target{outline:2px solid var(--own)}"
    "tr{scroll-margin-top:4em}\n";

/* ---- The plot -------------------------------------------------------------------------------- */

/* Whole units, since printf's decimal point follows the caller's locale. */
enum { WIDTH = 1160, HEIGHT = 350, LEFT = 56, RIGHT = 1144, TOP = 28, BOTTOM = 308 };
/* The powers of ten at the ends of the scale. Exact and infinite results lie a step beyond. */
enum { LEAST_POWER = -8, MOST_POWER = 0, STEPS = MOST_POWER - LEAST_POWER + 2 };

static int x_of(const page *p, size_t index) {
    const double share = ((double)index + 0.5) / (double)p->result->tensor_count;
    return (int)lround(LEFT + share * (RIGHT - LEFT));
}

static int y_of_step(double step) {
    return (int)lround(BOTTOM - step * (BOTTOM - TOP) / STEPS);
}

static int y_of(double error) {
    if (error == 0 || isinf(error)) return y_of_step(error == 0 ? 0 : STEPS);
    return y_of_step(1 + fmin(fmax(log10(error), LEAST_POWER), MOST_POWER) - LEAST_POWER);
}

static void draw_axes(page *p) {
    for (int step = 0; step <= STEPS; step++) {
        const int y = y_of_step(step), power = LEAST_POWER + step - 1;
        format(p, "<line x1='%d' x2='%d' y1='%d' y2='%d'/><text x='%d' y='%d' text-anchor='end'>",
               LEFT, RIGHT, y, y, LEFT - 6, y + 4);
        if (step == 0 || step == STEPS)
            markup(p, step ? "infinite" : "exact");
        else
            format(p, power == MOST_POWER ? "&#8805; 1" : "1e%d", power);
        markup(p, "</text>\n");
    }
    size_t gap = 1;
    for (int turn = 0; p->result->tensor_count / gap > 12; turn++)
        gap = turn % 3 == 1 ? gap / 2 * 5 : gap * 2;
    for (size_t i = 0; i < p->result->tensor_count; i += gap)
        format(p, "<text x='%d' y='%d' text-anchor='middle'>%zu</text>\n", x_of(p, i), BOTTOM + 20,
               i);
    format(p, "<text x='%d' y='%d' text-anchor='middle'>tensor, in the file's order</text>\n",
           (LEFT + RIGHT) / 2, HEIGHT - 4);
}

static void draw_totals(page *p) {
    char pen = 'M';
    markup(p, "<path d='");
    for (size_t i = 0; i < p->result->tensor_count; i++) {
        const double error = p->result->tensors[i]->total.relative;
        if (isnan(error)) continue;
        format(p, "%c%d %d", pen, x_of(p, i), y_of(error));
        pen = 'L';
    }
    markup(p, "'/>\n");
}

static void mark_culprit(page *p, int x) {
    const bool on_left = x < WIDTH / 2;
    format(p, "<line class='culprit' x1='%d' x2='%d' y1='6' y2='%d'/>", x, x, BOTTOM);
    format(p, "<text class='culprit' x='%d' y='16' text-anchor='%s'>", on_left ? x + 6 : x - 6,
           on_left ? "start" : "end");
    text(p, p->result->culprit->node);
    markup(p, "</text>\n");
}

static void draw_own_errors(page *p) {
    for (size_t i = 0; i < p->result->tensor_count; i++) {
        const tercel_difference *d = p->result->tensors[i];
        if (d == p->result->culprit) mark_culprit(p, x_of(p, i));
        if (isnan(d->own.relative)) continue;
        format(p, "<a href='#t%zu'><circle%s cx='%d' cy='%d' r='%d'>", i,
               d->wrong ? " class='wrong'" : "", x_of(p, i), y_of(d->own.relative),
               d->wrong ? 5 : 3);
        element(p, "title", d->node);
        markup(p, "</circle></a>\n");
    }
}

static void write_plot(page *p) {
    markup(p, "<h2>Relative error by layer</h2>\n<p>The line is the total error in a run of the "
              "whole model. A dot is a node's own, when it is fed the reference's inputs; it is "
              "red past the tolerance, and links to its row.</p>\n");
    format(p, "<svg viewBox='0 0 %d %d' role='img' aria-label='Relative error by layer'>\n", WIDTH,
           HEIGHT);
    draw_axes(p);
    draw_totals(p);
    draw_own_errors(p);
    markup(p, "</svg>\n");
}

/* ---- The tables ------------------------------------------------------------------------------ */

static void write_error(page *p, double error) {
    markup(p, "<td class='n'>");
    if (!isnan(error)) format(p, error == 0 ? "0" : "%.1e", error);
    markup(p, "</td>");
}

static void write_remarks(page *p, const tercel_difference *d) {
    markup(p, "<td>");
    if (d->wrong) markup(p, "<b class='bad'>wrong</b> ");
    if (d->nans) format(p, "%zu&nbsp;NaN ", d->nans);
    if (d->infinities) format(p, "%zu&nbsp;infinite ", d->infinities);
    if (strcmp(d->form, d->reference_form) != 0) {
        markup(p, "reference: ");
        text(p, *d->reference_form ? d->reference_form : "none");
    }
    markup(p, "</td>");
}

static void write_table(page *p, const tercel_difference *const *rows, size_t count,
                        bool of_nodes) {
    markup(p, "<table><tr><th class='n'>#</th><th>Tensor</th><th>Node</th><th>Operator</th>"
              "<th>Type and shape</th><th class='n'>Absolute</th><th class='n'>Relative</th>"
              "<th class='n'>1 &#8722; cosine</th>");
    markup(p, of_nodes ? "<th class='n'>Own, relative</th><th></th></tr>\n" : "<th></th></tr>\n");
    for (size_t i = 0; i < count; i++) {
        const tercel_difference *d = rows[i];
        format(p, "<tr id='%c%zu'%s><td class='n'>%zu</td>", of_nodes ? 't' : 'o', i,
               d->wrong ? " class='wrong'" : "", i);
        const char *const names[] = {d->tensor, d->node, d->op, d->form};
        for (size_t k = 0; k < TC_COUNT(names); k++) element(p, "td", names[k]);
        write_error(p, d->total.absolute);
        write_error(p, d->total.relative);
        write_error(p, d->total.cosine);
        if (of_nodes) write_error(p, d->own.relative);
        write_remarks(p, d);
        markup(p, "</tr>\n");
    }
    markup(p, "</table>\n");
}

static void write_head(page *p, const char *title) {
    const tercel_comparison *r = p->result;
    markup(p, "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>"
              "<meta name='viewport' content='width=device-width'>\n");
    element(p, "title", title);
    markup(p, "\n<style>\n");
    markup(p, STYLE);
    markup(p, "</style></head><body>\n");
    element(p, "h1", title);
    markup(p, r->agree ? "\n<p><b class='good'>Agrees:</b> " : "\n<p><b class='bad'>Differs:</b> ");
    element(p, "b", r->subject);
    markup(p, " against ");
    element(p, "b", r->reference);
    markup(p, "</p>\n<ul>");
    for (size_t i = 0; i < r->finding_count; i++) element(p, "li", r->findings[i]);
    markup(p, "</ul>\n");
}

tc_status tc_write_html(tc_pool *pool, const tercel_comparison *comparison, const char *title,
                        tercel_string *written) {
    page p = {pool, comparison};
    write_head(&p, title);
    write_plot(&p);
    markup(&p, "<h2>Outputs of an ordinary run</h2>\n");
    write_table(&p, comparison->outputs, comparison->output_count, false);
    markup(&p, "<h2>Every tensor</h2>\n");
    write_table(&p, comparison->tensors, comparison->tensor_count, true);
    markup(&p, "</body></html>\n");
    *written = (tercel_string){p.text, p.size};
    return p.failed ? TERCEL_ERROR_MEMORY : TERCEL_OK;
}
