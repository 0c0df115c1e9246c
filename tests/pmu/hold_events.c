/*
 * Runs a command while events of its own are open on the guest's one CPU.
 *
 *   hold_events interrupts COMMAND...   a timer that interrupts every 120 microseconds
 *   hold_events most COMMAND...         four of the six general counters
 *   hold_events all COMMAND...          all six
 *   hold_events by-turns COMMAND...     all six, for a quarter of the time
 */
#include <err.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define INTERRUPT_NS 120044
#define TURN_US 130000

static void hold(int count, struct perf_event_attr attr)
{
    attr.size = sizeof attr;
    attr.pinned = 1;
    while (count-- > 0)
        if (syscall(SYS_perf_event_open, &attr, -1, 0, -1, PERF_FLAG_FD_CLOEXEC) < 0)
            err(1, "perf_event_open");
}

int main(int count, char **words)
{
    if (count < 3)
        errx(2, "usage: hold_events interrupts|most|all|by-turns COMMAND...");
    if (strcmp(words[1], "interrupts") == 0)
        hold(1, (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .sample_period = INTERRUPT_NS});
    else
        hold(strcmp(words[1], "most") == 0 ? 4 : 6,
             (struct perf_event_attr){.type = PERF_TYPE_HARDWARE,
                                      .config = PERF_COUNT_HW_INSTRUCTIONS});

    int by_turns = strcmp(words[1], "by-turns") == 0, status = 0;
    if (by_turns)
        prctl(PR_TASK_PERF_EVENTS_DISABLE);
    pid_t child = fork();
    if (child == 0) {
        execvp(words[2], words + 2);
        err(127, "%s", words[2]);
    }
    for (int turn = 0; waitpid(child, &status, by_turns ? WNOHANG : 0) == 0; turn++) {
        usleep(turn % 2 ? TURN_US : 3 * TURN_US);
        prctl(turn % 2 ? PR_TASK_PERF_EVENTS_DISABLE : PR_TASK_PERF_EVENTS_ENABLE);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
