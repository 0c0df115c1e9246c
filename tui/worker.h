/* Runs slow jobs beside the screen, so that keys never wait for them. */
#pragma once

#include <glib.h>

typedef struct Worker Worker;
typedef void (*JobFn)(void *job);

Worker *worker_new(void);

/* Waits for the jobs, and collects them. */
void worker_free(Worker *worker);

/* `work` runs on another thread; then `done`, if given, runs inside worker_collect(). */
void worker_submit(Worker *worker, JobFn work, JobFn done, void *job);

/* Readable while there is something to collect. */
int worker_fd(const Worker *worker);
void worker_collect(Worker *worker);
