#include "reports/row/wall_figures.h"

#include <math.h>

/* With less than this part of the time left, the idle threads are all there is to show. */
#define LEAST_WORKING_SHARE 1e-4

void row_set_wall(Row *row, const Analysis *analysis, const WallSplit *split, bool with_idle)
{
    double all = wall_split_seconds(split);
    if (!analysis->wall.known || all <= 0)
        return;
    double ready = analysis->wall.knows_ready ? split->ready : NAN;
    row_set(row, METRIC_WAIT_SECONDS, split->waiting + split->ready, false);
    row_set(row, METRIC_READY_SECONDS, ready, false);
    row_set(row, METRIC_IDLE_SECONDS, split->idle, false);
    if (isnan(analysis->seconds_per_cycle) && !analysis->wall.knows_ready)
        return;

    double left_out = with_idle || all - split->idle < LEAST_WORKING_SHARE * all ? 0 : split->idle;
    double ready_left_out = left_out > 0 ? split->idle_ready : 0;
    bool infers_kernel = analysis->info.user_only;
    all -= left_out;
    row_set(row, METRIC_WALL_USER, split->user / all, false);
    row_set(row, METRIC_WALL_KERNEL,
            infers_kernel && !analysis->wall.knows_ready ? NAN : split->kernel / all,
            infers_kernel);
    row_set(row, METRIC_WALL_READY, (ready - ready_left_out) / all, false);
    row_set(row, METRIC_WALL_WAITING, fmax(split->waiting - left_out + ready_left_out, 0) / all,
            false);
}
