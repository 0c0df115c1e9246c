/* The commands, one file each. */
#pragma once

#include "cli/options.h"

extern const Command live_command, record_command, report_command, view_command, annotate_command,
    diff_command, demo_command, doctor_command;
