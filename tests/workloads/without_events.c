/* without_events COMMAND...: runs it under a seccomp filter that refuses as Docker's does. */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <unistd.h>

int main(int count, char **words)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (count < 2 ||
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(perf_event_open), 0) ||
        seccomp_load(filter))
        errx(125, "cannot set the filter up");
    execv(words[1], words + 1);
    err(127, "%s", words[1]);
}
