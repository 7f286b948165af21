/* A file of `name = value` lines, whose names are those of a command's flags. */
#pragma once

#include "cli/options.h"

#define CONFIG_SIZE_LIMIT 65536

/*
 * Sets each flag that the file names. Returns the text that the settings now point into, which
 * the caller frees after them, or NULL with an error that starts "PATH:LINE: ". After an error the
 * settings are fit only to be freed.
 */
char *config_read(const char *path, const struct flag_group *groups, struct error *error);
