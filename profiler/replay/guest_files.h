/* The guest's descriptors. Its files are only ever read, through descriptors of our own. */
#pragma once

#include "profiler/replay/snapshot.h"

typedef struct {
    int fd;    /* ours, or -1 if it is no regular file or we could not open it */
    int flags; /* the guest's */
    uint64_t offset;
    bool owned;
} GuestFile;

typedef struct GuestFiles GuestFiles;

GuestFiles *guest_files_new(const Snapshot *snapshot);
void guest_files_free(GuestFiles *files);

/* NULL if the guest has no such descriptor. */
GuestFile *guest_files_find(const GuestFiles *files, int number);

/*
 * Opens a regular file for reading, with the target's rights and from its working folder. Returns
 * our descriptor, or -1 with errno set.
 */
int guest_files_open_path(const GuestFiles *files, const char *path);

/* Takes over `fd`, which may be -1. Returns the guest's number for it, or -1 if it has too many. */
int guest_files_add(GuestFiles *files, int fd, int flags);

bool guest_files_close(GuestFiles *files, int number);
