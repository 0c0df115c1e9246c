/* The waits that a reader should see before any table of CPU time. */
#pragma once

#include "reports/table/findings.h"

#define FINDING_WAITING "waiting"

/* As findings_new(). Their shares are of the wall time that is not idle. */
GArray *wait_findings_new(const Analysis *analysis);
