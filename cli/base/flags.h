/* Command-line flags, from tables that also give the help text.
 *
 * getopt_long() would replace only the loop of tc_parse_flags(), and do it worse: it takes any
 * abbreviation, so that each new flag could break a script; it takes the next flag for a missing
 * value; and it cannot read the optional value of "--crop 224". */
#pragma once

#include "cli/base/error.h"
#include "cli/base/memory.h"
#include "vision/text/scan.h"

typedef struct tc_flag {
    const char *name; /* without the dashes; NULL ends a table */
    /* The value as the help shows it. NULL: the flag takes none. Words between '|': it must be one
     * of them. In brackets: a size that may be left out. */
    const char *value;
    tc_exit (*parse)(const char *text, void *field);
    size_t offset; /* of the field, in the group's settings */
    const char *help;
} tc_flag;

typedef struct tc_flag_group {
    const char *title; /* NULL ends a list */
    const tc_flag *flags;
    void *settings;
} tc_flag_group;

typedef struct tc_command {
    const char *name;
    const char *operands;
    const char *summary;
    const char *examples; /* one a line */
    tc_exit (*main)(char **arguments);
} tc_command;

/* Fills the settings from `arguments`, which ends in NULL, and collects the rest in `operands`, of
 * which there must be some if the command has any. With --help it prints the help and exits. */
tc_exit tc_parse_flags(const tc_command *command, const tc_flag_group *groups, char **arguments,
                       tc_list *operands);

/* A number, with whether the user gave it. */
typedef struct tc_amount {
    double value;
    bool given;
} tc_amount;

static inline double tc_amount_or(tc_amount amount, double fallback) {
    return amount.given ? amount.value : fallback;
}

/* Parsers, and the type of field that each fills. */
tc_exit tc_flag_switch(const char *text, void *field);   /* bool */
tc_exit tc_flag_text(const char *text, void *field);     /* const char * */
tc_exit tc_flag_repeated(const char *text, void *field); /* tc_list of const char * */
tc_exit tc_flag_count(const char *text, void *field);    /* size_t, at least 1 */
tc_exit tc_flag_amount(const char *text, void *field);   /* tc_amount, at least 0 */
