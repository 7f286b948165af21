/* An entry is a datagram of NAME=value lines. No value holds a newline, since all are escaped. */
#include "monitor/journal.h"

#include "os/files.h"
#include "output/escape.h"
#include "output/page.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

static void write_field(FILE *out, const char *name, const char *value)
{
    if (!value)
        return;
    fprintf(out, "SCHEDBLAME_%s=", name);
    escape_terminal(out, value);
    putc('\n', out);
}

static void write_entry(FILE *out, const struct incident *incident)
{
    fprintf(out, "SYSLOG_IDENTIFIER=schedblame\nPRIORITY=%d\nMESSAGE=",
            incident->ongoing && !incident->is_usual ? LOG_WARNING : LOG_NOTICE);
    incident_print_text(out, incident);
    fprintf(out, "SCHEDBLAME_INCIDENT=%016" PRIx64 "\n", incident_id(incident));
    write_field(out, "VICTIM", incident->victim->labels[LABEL_NAME]);
    write_field(out, "NAMESPACE", incident->victim->labels[LABEL_NAMESPACE]);
    write_field(out, "CAUSE", incident_cause_name(incident));
    if (incident->culprit_count)
        write_field(out, "CULPRIT", incident->culprits[0].identity->labels[LABEL_NAME]);
    fputs("SCHEDBLAME_JSON=", out);
    incident_print_json(out, incident);
}

/* Connects for each entry, so as to survive a restart of journald. A NULL entry only connects. */
static int transmit(const char *root, const struct memstream *entry, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s" JOURNAL_SOCKET,
                 root ? root : "") >= (int)sizeof(address.sun_path))
        return fail(error, ERROR_USAGE, "--journal needs a shorter path for --root");

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), result = 0;
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        (entry && send(fd, entry->bytes, entry->size, MSG_NOSIGNAL) < 0))
        result = fail(error, ERROR_FAILED,
                      "cannot reach the journal at %s: %s; without --journal, incidents go to "
                      "stdout",
                      address.sun_path, strerror(errno));
    close_if_open(fd);
    return result;
}

int journal_check(const char *root, struct error *error)
{
    return transmit(root, NULL, error);
}

int journal_send(const char *root, const struct incident *incident, struct error *error)
{
    struct memstream entry;

    write_entry(memstream_begin(&entry), incident);
    memstream_end(&entry);
    int result = transmit(root, &entry, error);
    free(entry.bytes);
    return result;
}
