/* The processes that this user could profile, with how busy each is. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct {
    pid_t pid;
    unsigned threads;
    /* Its children that run the same program without an exec, as a server's workers do. */
    unsigned workers;
    double cpu_use; /* in CPUs, since the last count; with its workers, if it has several */
    char *command;
} CensusEntry;

typedef struct Census Census;

Census *census_new(void);
void census_free(Census *census);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Census, census_free)

/* CensusEntry, busiest first. The array frees their strings. The first count has no CPU use. */
GArray *census_take(Census *census);
