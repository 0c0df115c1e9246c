#include "base/descriptor.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

void close_if_open(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    errno = saved;
}

int steal_descriptor(int *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

DescriptorPath descriptor_path(int fd)
{
    DescriptorPath path;
    snprintf(path.text, sizeof path.text, "/proc/thread-self/fd/%d", fd);
    return path;
}
