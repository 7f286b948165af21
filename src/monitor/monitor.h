/*
 * Everything that `schedblame record` does with intervals, on threads of its own:
 *
 *     collector -> queue -> detector, metrics, server -> a queue for each output -> its thread
 *
 * Between opening and closing no call here waits, so nothing downstream can delay collection.
 */
#pragma once

#include "blame/event.h"
#include "monitor/settings.h"

struct monitor;

/* Takes ownership of the settings, even on failure. They stay valid until monitor_close(). */
struct monitor *monitor_open(struct record_settings *settings, struct error *error);

/* For the collector, whose events the flight recorder keeps. */
struct blame_listener monitor_listener(const struct monitor *monitor);
/* Takes ownership of the interval. */
void monitor_add(struct monitor *monitor, struct interval *interval);
bool monitor_is_behind(const struct monitor *monitor);
/* Asks for the configuration file to be read again. The outcome goes to stderr and to metrics. */
void monitor_reload(struct monitor *monitor);
/* The keep probability that the settings now ask for. */
double monitor_sample(const struct monitor *monitor);

/*
 * Flushes the outputs. Open incidents end, unless it `may_restart` and has a directory to leave
 * them in. False, after a message, if a file is incomplete.
 */
bool monitor_close(struct monitor *monitor, bool may_restart);
