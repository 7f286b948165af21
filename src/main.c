#include "base/memory.h"
#include "commands/command.h"
#include "output/message.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

/* The first runs when no command is named. */
static const struct command *const commands[] = {
    &blame_command, &top_command,    &record_command, &report_command,
    &why_command,   &offcpu_command, &check_command,
};

static void print_commands(void)
{
    puts("schedblame names who ran while a container waited for a CPU.\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-8s %s\n", commands[i]->name, commands[i]->summary);
    puts("\nEach has its own --help. With no command, schedblame runs blame:\n");
}

/* Fills closed descriptors 0 to 2, or output meant for stdout could go into a file opened later. */
static void reserve_standard_descriptors(void)
{
    for (int fd = 0; fd <= 2; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

int main(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "";

    reserve_standard_descriptors();
    if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
        puts("schedblame " VERSION);
        return EXIT_DONE;
    }
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0)
        print_commands();
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(first, commands[i]->name) == 0)
            return commands[i]->run(argc - 1, argv + 1);
    return commands[0]->run(argc, argv);
}
