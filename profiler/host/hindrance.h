/* Two things outside the target that keep it from a CPU: a cgroup's quota, and a hypervisor. */
#pragma once

#include "profiler/model/profile.h"

typedef struct HindranceMeter HindranceMeter;

HindranceMeter *hindrance_meter_new(void);
void hindrance_meter_free(HindranceMeter *meter);

/* What has happened since the last call, to the groups that hold any of these pid_t. */
Hindrance hindrance_meter_read(HindranceMeter *meter, const GArray *pids);
