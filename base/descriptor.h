/* File descriptors of our own. */
#pragma once

/* For `AUTO_CLOSE int fd = ...`, which closes a descriptor at the end of its scope. */
void close_if_open(const int *fd);
#define AUTO_CLOSE __attribute__((cleanup(close_if_open)))

/* Takes it from an AUTO_CLOSE variable, which is left as -1. GLib has this only from 2.70. */
int steal_descriptor(int *fd);

typedef struct {
    char text[sizeof "/proc/thread-self/fd/-2147483648"];
} DescriptorPath;

/* A path that leads the calling thread to the file, for a call that takes no descriptor. */
DescriptorPath descriptor_path(int fd);
