/*
 * Plans the hardware events. Cycles and instructions are one pinned group, so that CPI is never
 * multiplexed. Every other event is a group of its own: that fits whatever else holds counters,
 * and the kernel runs as many at a time as there is room for.
 */
#pragma once

#include "profiler/events/plan.h"

/* Adds a core per PMU. Fails with ERROR_UNSUPPORTED if cycles and instructions cannot be sampled.
 */
bool counters_plan(Plan *plan, GError **error);
