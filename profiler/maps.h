/* /proc/PID/maps. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    uint64_t start, end, offset, inode;
    bool readable, writable, executable, shared;
    char *path; /* "" if anonymous; without " (deleted)" */
} MapsEntry;

/* An array of MapsEntry in address order, which frees the paths. Malformed lines are skipped. */
GArray *maps_parse(const char *text);

/* Reads through any live thread, since the list is empty once the main thread has left. */
GArray *maps_read(pid_t pid, GError **error);
