/* Writes CSV and JUnit XML. */
#include "cli/check/export.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/drafts.h"
#include "cli/base/text.h"

/* The error, or else the remarks; for the caller to free. */
static char *message_of(const json_t *result, const char *separator) {
    const char *error = tc_outcome_of(result).error;
    if (error) return tc_text_copy(error);
    char *message = NULL;
    tc_list remarks = {0};
    tc_outcome_remarks(result, &remarks);
    for (size_t i = 0; i < remarks.count; i++)
        tc_text_join(&message, separator, "%s", (char *)remarks.items[i]);
    tc_list_clear(&remarks, free);
    return message ? message : tc_text_copy("");
}

/* A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first. */
static void write_cell(FILE *stream, const char *text) {
    char *printable = tc_printable(text ? text : "", TC_KEEP_NONE);
    const char first = printable[strspn(printable, " ")];
    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", stream);
    for (const char *at = printable; *at; at++) {
        if (*at == '"') fputc('"', stream);
        fputc(*at, stream);
    }
    fputc('"', stream);
    free(printable);
}

static void write_row(FILE *stream, const json_t *result) {
    const tc_outcome outcome = tc_outcome_of(result);
    write_cell(stream, outcome.name);
    fprintf(stream, ",%s,", outcome.status);
    write_cell(stream, outcome.device);
    if (outcome.elements)
        fprintf(stream, ",%.9g,%.9g,%zu,%zu,", outcome.max_error, outcome.mean_error,
                outcome.missed, outcome.elements);
    else
        fputs(",,,,,", stream);
    if (outcome.ms_per_inference > 0) fprintf(stream, "%.6g", outcome.ms_per_inference);
    fputc(',', stream);
    char *message = message_of(result, "; ");
    write_cell(stream, message);
    free(message);
    fputs("\r\n", stream);
}

tc_exit tc_export_csv(const json_t *results, const char *path) {
    tc_new_file file;
    TC_NEED(tc_new_file_open(path, &file));
    fputs("case,status,device,max_error,mean_error,missed,elements,ms_per_inference,message\r\n",
          file.stream);
    for (size_t i = 0; i < json_array_size(results); i++)
        write_row(file.stream, json_array_get(results, i));
    return tc_new_file_close(&file, TC_EXIT_OK);
}

/* Fit for an attribute or for content. XML has no way to hold U+FFFE and U+FFFF. */
static void write_xml_text(FILE *stream, const char *text) {
    char *printable = tc_printable(text, TC_KEEP_LINES);
    for (const char *at = printable; *at; at++) {
        if (strncmp(at, "\xef\xbf\xbe", 3) == 0 || strncmp(at, "\xef\xbf\xbf", 3) == 0) {
            at += 2;
            fprintf(stream, "\\xef\\xbf\\x%02x", (unsigned char)*at);
        } else if (strchr("&<>\"\n", *at)) {
            fprintf(stream, "&#%d;", *at);
        } else {
            fputc(*at, stream);
        }
    }
    free(printable);
}

static void write_properties(FILE *stream, const tc_outcome *outcome) {
    static const char number[] = "        <property name=\"%s\" value=\"%.9g\"/>\n";
    if (!outcome->device) return;
    fputs("      <properties>\n        <property name=\"device\" value=\"", stream);
    write_xml_text(stream, outcome->device);
    fputs("\"/>\n", stream);
    if (outcome->elements) fprintf(stream, number, "max_error", outcome->max_error);
    if (outcome->elements) fprintf(stream, number, "mean_error", outcome->mean_error);
    if (outcome->ms_per_inference > 0)
        fprintf(stream, number, "ms_per_inference", outcome->ms_per_inference);
    fputs("      </properties>\n", stream);
}

static void write_test_case(FILE *stream, const json_t *result) {
    static const char *const elements[TC_GRADES] = {"system-out", "failure", "error", "skipped"};
    const tc_outcome outcome = tc_outcome_of(result);
    fputs("    <testcase classname=\"tercel.verify\" name=\"", stream);
    write_xml_text(stream, outcome.name);
    fprintf(stream, "\" time=\"%.3f\">\n", outcome.seconds);
    write_properties(stream, &outcome);
    char *message = message_of(result, "\n");
    if (outcome.grade != TC_PASS || *message) {
        fprintf(stream, "      <%s", elements[outcome.grade]);
        if (outcome.grade != TC_PASS) {
            fputs(" message=\"", stream);
            write_xml_text(stream, outcome.grade == TC_DISABLED ? "disabled" : message);
            fputc('"', stream);
        }
        fputc('>', stream);
        write_xml_text(stream, message);
        fprintf(stream, "</%s>\n", elements[outcome.grade]);
    }
    free(message);
    fputs("    </testcase>\n", stream);
}

tc_exit tc_export_junit(const json_t *results, const char *path) {
    size_t counts[TC_GRADES];
    tc_count_grades(results, counts);
    double seconds = 0;
    for (size_t i = 0; i < json_array_size(results); i++)
        seconds += tc_outcome_of(json_array_get(results, i)).seconds;
    tc_new_file file;
    TC_NEED(tc_new_file_open(path, &file));
    fprintf(file.stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
            "  <testsuite name=\"tercel verify\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" "
            "skipped=\"%zu\" time=\"%.3f\">\n",
            json_array_size(results), counts[TC_FAIL], counts[TC_ERROR], counts[TC_DISABLED],
            seconds);
    for (size_t i = 0; i < json_array_size(results); i++)
        write_test_case(file.stream, json_array_get(results, i));
    fputs("  </testsuite>\n</testsuites>\n", file.stream);
    return tc_new_file_close(&file, TC_EXIT_OK);
}
