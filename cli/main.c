/* The tercel command: picks a subcommand, and reports its failure. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/base/drafts.h"
#include "cli/base/interrupt.h"
#include "cli/commands/commands.h"

static const tc_command *const commands[] = {
#define TC_COMMAND(name) &tc_##name##_command,
#include "cli/commands/commands.def"
#undef TC_COMMAND
};

static void print_help(FILE *stream) {
    fputs("Usage: tercel COMMAND [ARGUMENT...]\n\n"
          "Tercel is an ONNX inference engine made for object detectors.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < TC_LENGTH(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n", stream);
    for (size_t i = 0; i < TC_LENGTH(commands); i++)
        fprintf(stream, "%.*s\n", (int)strcspn(commands[i]->examples, "\n"), commands[i]->examples);
    fputs("\n'tercel COMMAND --help' lists a command's options; 'tercel --version' the version.\n"
          "Exit status: 0 done, 1 results differ, 2 bad usage or input, 3 device or memory "
          "failure.\n",
          stream);
}

static tc_exit run_command(const char *name, char **arguments) {
    for (size_t i = 0; i < TC_LENGTH(commands); i++)
        if (strcmp(name, commands[i]->name) == 0) return commands[i]->main(arguments);
    return TC_REFUSE("unknown command '%s'; see 'tercel --help'", name);
}

static tc_exit dispatch(char **arguments) {
    const char *name = arguments[0];
    if (strcmp(name, "--version") == 0) {
        printf("tercel %s\n", tercel_version());
        return TC_EXIT_OK;
    }
    if (strcmp(name, "help") != 0 && strcmp(name, "--help") != 0 && strcmp(name, "-h") != 0)
        return run_command(name, arguments + 1);
    if (arguments[1]) return run_command(arguments[1], (char *[]){"--help", NULL});
    print_help(stdout);
    return TC_EXIT_OK;
}

static bool reader_has_left(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) == 1 && output.revents & POLLERR;
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_help(stderr);
        return TC_EXIT_BAD_INPUT;
    }
    tc_interrupt_install();
    atexit(tc_abandon_drafts);
    tc_exit status = dispatch(arguments + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == TC_EXIT_OK && !reader_has_left())
        status = TC_REFUSE("cannot write the results: %s", strerror(errno));
    status = tc_finish_drafts(status);
    if (status != TC_EXIT_OK) tc_note("%s", tc_problem());
    if (status == TC_EXIT_INTERRUPTED) tc_end_interrupted();
    return status;
}
