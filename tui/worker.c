#include "tui/worker.h"

#include <sys/eventfd.h>
#include <unistd.h>

/* A periodic refresh, a page that the user asked for, and saving or freeing. */
#define MAX_THREADS 3

struct Worker {
    GThreadPool *pool;
    GAsyncQueue *finished; /* Task */
    int wake;
};

typedef struct {
    JobFn work, done;
    void *job;
} Task;

static void run_task(gpointer data, gpointer context)
{
    Task *task = data;
    Worker *worker = context;
    task->work(task->job);
    g_async_queue_push(worker->finished, task);
    eventfd_write(worker->wake, 1);
}

Worker *worker_new(void)
{
    Worker *worker = g_new(Worker, 1);
    worker->finished = g_async_queue_new();
    worker->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    worker->pool = g_thread_pool_new(run_task, worker, MAX_THREADS, TRUE, NULL);
    return worker;
}

void worker_free(Worker *worker)
{
    g_thread_pool_free(g_steal_pointer(&worker->pool), FALSE, TRUE);
    worker_collect(worker);
    g_async_queue_unref(worker->finished);
    close(worker->wake);
    g_free(worker);
}

void worker_submit(Worker *worker, JobFn work, JobFn done, void *job)
{
    Task *task = g_new(Task, 1);
    *task = (Task){.work = work, .done = done, .job = job};
    if (worker->pool)
        g_thread_pool_push(worker->pool, task, NULL);
    else
        run_task(task, worker); /* from a `done` that worker_free() collects */
}

int worker_fd(const Worker *worker)
{
    return worker->wake;
}

void worker_collect(Worker *worker)
{
    eventfd_t count;
    eventfd_read(worker->wake, &count);
    for (Task *task; (task = g_async_queue_try_pop(worker->finished)); g_free(task)) {
        if (task->done)
            task->done(task->job);
    }
}
