#pragma once

#include "cli/options.h"

extern const struct command blame_command, top_command, record_command, report_command, why_command,
    offcpu_command, check_command;
