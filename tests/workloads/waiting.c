/*
 * Threads whose wall time is known, because they measure it themselves.
 *
 *   waiting SECONDS IDLE_THREADS KIND...
 *
 * Each KIND is a thread of that name. It computes and then waits, in turns. At the end each prints
 * its name, its seconds in all, those in its waiting call, and those on a CPU.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define MOST_KINDS 16

static double run_seconds;
static int pipe_ends[2], socket_ends[2];
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static _Thread_local volatile long done;

static double seconds_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

NOINLINE static void compute(double seconds)
{
    for (double end = now() + seconds; now() < end;)
        for (int i = 0; i < 2000; i++)
            done = done + 1; /* computes here */
}

NOINLINE static void in_sleep(void)
{
    usleep(7000); /* waits in sleep */
    done = 1;
}

NOINLINE static void in_two_sleeps(void)
{
    usleep(300); /* waits briefly */
    usleep(900); /* waits longer */
    done = 2;
}

NOINLINE static void in_pipe(void)
{
    char byte;
    done = read(pipe_ends[0], &byte, 1); /* waits in pipe */
}

NOINLINE static void in_network(void)
{
    char byte;
    done = read(socket_ends[0], &byte, 1); /* waits in network */
}

NOINLINE static void in_poll(void)
{
    done = poll(&(struct pollfd){.fd = pipe_ends[1]}, 1, 9); /* waits in poll */
}

NOINLINE static void in_child(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(usleep(50000));
    done = waitpid(child, NULL, 0); /* waits in child */
}

NOINLINE static void in_lock(void)
{
    pthread_mutex_lock(&table_lock); /* waits in lock */
    pthread_mutex_unlock(&table_lock);
    done = 3;
}

NOINLINE static void hold_asleep(void)
{
    pthread_mutex_lock(&table_lock);
    usleep(30000); /* holds the lock */
    pthread_mutex_unlock(&table_lock);
    done = 4;
}

NOINLINE static void hold_busy(void)
{
    pthread_mutex_lock(&table_lock);
    compute(0.03);
    pthread_mutex_unlock(&table_lock);
    usleep(200);
    done = 5;
}

NOINLINE static void feed(void)
{
    usleep(11000);
    done = write(pipe_ends[1], "", 1) + write(socket_ends[1], "", 1);
}

NOINLINE static void in_kernel(void)
{
    static char bytes[1 << 18];
    int random = open("/dev/urandom", O_RDONLY);
    done = read(random, bytes, sizeof bytes);
    close(random);
}

NOINLINE static void in_disk(void)
{
    static char page[4096];
    int file = open("waiting.data", O_WRONLY | O_CREAT, 0600);
    done = write(file, page, sizeof page);
    done = fsync(file); /* waits in disk */
    close(file);
}

NOINLINE static void for_ever(void)
{
    pthread_mutex_lock(&table_lock);
    pthread_mutex_lock(&table_lock); /* waits for ever */
    done = 6;
}

static void never(void)
{
}

typedef struct {
    const char *name;
    void (*wait)(void);
} Kind;

static const Kind kinds[] = {
    {"sleep", in_sleep},   {"two-sleeps", in_two_sleeps},
    {"pipe", in_pipe},     {"network", in_network},
    {"poll", in_poll},     {"child", in_child},
    {"lock", in_lock},     {"hold-asleep", hold_asleep},
    {"feed", feed},        {"hold-busy", hold_busy},
    {"kernel", in_kernel}, {"deadlock", for_ever},
    {"busy", never},       {"disk", in_disk},
};

static void *work(void *data)
{
    const Kind *kind = data;
    pthread_setname_np(pthread_self(), kind->name);
    double start = now(), waited = 0;
    /* The others need it to their end. */
    while (now() < start + run_seconds || kind->wait == feed) {
        compute(kind->wait == in_two_sleeps ? 0.0003 : 0.002);
        double before = now();
        kind->wait(); /* calls the wait */
        waited += now() - before;
    }
    printf("%s %f %f %f\n", kind->name, now() - start, waited, seconds_on(CLOCK_THREAD_CPUTIME_ID));
    return NULL;
}

static void *await_work(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    while (!unused)
        pthread_cond_wait(&queue_filled, &queue_lock); /* waits for work */
    return NULL;
}

static const Kind *find_kind(const char *name)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(kinds[i].name, name) == 0)
            return &kinds[i];
    exit(2);
}

int main(int count, char **words)
{
    if (count < 4 || count > MOST_KINDS || pipe(pipe_ends) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) != 0)
        return 2;
    run_seconds = strtod(words[1], NULL);
    pthread_t threads[MOST_KINDS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    for (long idle = strtol(words[2], NULL, 10); idle > 0; idle--)
        pthread_create(threads, &small, await_work, NULL);
    for (int i = 3; i < count; i++)
        pthread_create(&threads[i], NULL, work, (void *)find_kind(words[i]));
    for (int i = 3; i < count; i++)
        if (find_kind(words[i])->wait != feed)
            pthread_join(threads[i], NULL);
    return 0;
}
