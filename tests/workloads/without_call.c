/* without_call NAME COMMAND...: runs it with one system call refused, as Docker's filter does. */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <unistd.h>

int main(int count, char **words)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (count < 3 ||
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), seccomp_syscall_resolve_name(words[1]),
                         0) ||
        seccomp_load(filter))
        errx(125, "cannot set the filter up");
    execv(words[2], words + 2);
    err(127, "%s", words[2]);
}
