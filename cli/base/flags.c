/* Parses flags and prints a command's help. */
#include "cli/base/flags.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tc_exit tc_flag_switch(const char *text, void *field) {
    (void)text;
    *(bool *)field = true;
    return TC_EXIT_OK;
}

tc_exit tc_flag_text(const char *text, void *field) {
    *(const char **)field = text;
    return *text ? TC_EXIT_OK : TC_REFUSE("the value is empty");
}

tc_exit tc_flag_repeated(const char *text, void *field) {
    tc_list_add(field, (void *)text);
    return TC_EXIT_OK;
}

tc_exit tc_flag_count(const char *text, void *field) {
    const char *rest = text;
    int64_t value = 0;
    if (!tc_scan_whole(&rest, &value) || *rest || value < 1)
        return TC_REFUSE("expected a whole number of at least 1, got '%s'", text);
    *(size_t *)field = (size_t)value;
    return TC_EXIT_OK;
}

tc_exit tc_flag_amount(const char *text, void *field) {
    const char *rest = text;
    double value = 0;
    if (!tc_scan_number(&rest, &value) || *rest || value < 0)
        return TC_REFUSE("expected a number of at least 0, got '%s'", text);
    *(tc_amount *)field = (tc_amount){value, true};
    return TC_EXIT_OK;
}

static void print_help(const tc_command *command, const tc_flag_group *groups) {
    enum { HELP_COLUMN = 30 };
    printf("Usage: tercel %s %s%s[OPTION...]\n\n%s.\n", command->name, command->operands,
           *command->operands ? " " : "", command->summary);
    for (const tc_flag_group *group = groups; group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const tc_flag *flag = group->flags; flag->name; flag++) {
            const int used = printf("  --%s%s%s", flag->name, flag->value ? " " : "",
                                    flag->value ? flag->value : "");
            if (used + 2 > HELP_COLUMN) putchar('\n');
            printf("%*s%s\n", HELP_COLUMN - (used + 2 > HELP_COLUMN ? 0 : used), "", flag->help);
        }
    }
    printf("\nExamples:\n%s", command->examples);
}

static const tc_flag *find_flag(const tc_flag_group *groups, const char *name, size_t length,
                                void **field) {
    for (const tc_flag_group *group = groups; group->title; group++) {
        for (const tc_flag *flag = group->flags; flag->name; flag++) {
            if (strlen(flag->name) != length || strncmp(flag->name, name, length) != 0) continue;
            *field = (char *)group->settings + flag->offset;
            return flag;
        }
    }
    return NULL;
}

static tc_exit check_choice(const char *choices, const char *text) {
    if (!choices || !strchr(choices, '|')) return TC_EXIT_OK;
    for (const char *choice = choices; *choice;) {
        const size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncmp(choice, text, length) == 0) return TC_EXIT_OK;
        choice += length + (choice[length] == '|');
    }
    return TC_REFUSE("expected one of %s, got '%s'", choices, text);
}

static bool looks_like_size(const char *text) {
    return text && isdigit((unsigned char)*text) && strspn(text, "0123456789x") == strlen(text);
}

/* Parses the flag at `**cursor`, and leaves the cursor on the last argument that it used. */
static tc_exit parse_flag(const tc_command *command, const tc_flag_group *groups, char ***cursor) {
    const char *argument = **cursor, *next = (*cursor)[1];
    const int length = (int)strcspn(argument, "=");
    void *field = NULL;
    const tc_flag *flag =
        argument[1] == '-' ? find_flag(groups, argument + 2, (size_t)length - 2, &field) : NULL;
    if (!flag)
        return TC_REFUSE("unknown option %.*s; see 'tercel %s --help'", length, argument,
                         command->name);
    const char *text = argument[length] ? argument + length + 1 : NULL;
    if (text && !flag->value) return TC_REFUSE("--%s takes no value", flag->name);
    if (!text && flag->value) {
        const bool optional = flag->value[0] == '[';
        if (!optional && (!next || strncmp(next, "--", 2) == 0))
            return TC_REFUSE("--%s needs a value: %s", flag->name, flag->value);
        if (!optional || looks_like_size(next)) text = *++*cursor;
    }
    tc_exit status = check_choice(flag->value, text ? text : "");
    if (status == TC_EXIT_OK) status = flag->parse(text ? text : "", field);
    return status == TC_EXIT_OK ? status : TC_STOP(status, "--%s: %s", flag->name, tc_problem());
}

tc_exit tc_parse_flags(const tc_command *command, const tc_flag_group *groups, char **arguments,
                       tc_list *operands) {
    bool flags_ended = false;
    for (; *arguments; arguments++) {
        const char *argument = *arguments;
        if (flags_ended || argument[0] != '-' || !argument[1]) {
            tc_list_add(operands, *arguments);
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            print_help(command, groups);
            exit(TC_EXIT_OK);
        } else {
            TC_NEED(parse_flag(command, groups, &arguments));
        }
    }
    if ((operands->count > 0) == (*command->operands != '\0')) return TC_EXIT_OK;
    return TC_REFUSE("usage: tercel %s %s%s[OPTION...]; see 'tercel %s --help'", command->name,
                     command->operands, *command->operands ? " " : "", command->name);
}
