#include "profiler/host/hindrance.h"

#include "profiler/host/cgroup.h"
#include "profiler/host/system_files.h"

/* The columns of /proc/stat's first line. */
enum {
    TICKS_IDLE = 3,
    TICKS_IO_WAIT,
    TICKS_STOLEN = 7,
};

struct HindranceMeter {
    GHashTable *quotas; /* folder -> its last CgroupQuota */
    Hindrance machine;  /* its last ticks */
};

HindranceMeter *hindrance_meter_new(void)
{
    HindranceMeter *meter = g_new0(HindranceMeter, 1);
    meter->quotas = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return meter;
}

void hindrance_meter_free(HindranceMeter *meter)
{
    if (meter)
        g_hash_table_unref(meter->quotas);
    g_free(meter);
}

static uint64_t growth(uint64_t now, uint64_t before)
{
    return now - MIN(now, before);
}

static void read_ticks(HindranceMeter *meter, Hindrance *news)
{
    g_autofree char *text = system_text("proc/stat");
    Hindrance now = {0};
    char *at = text ? strchr(text, ' ') : NULL;
    for (int column = 0; at && column <= TICKS_STOLEN; column++) {
        uint64_t ticks = g_ascii_strtoull(at, &at, 10);
        now.wanted_ticks += column == TICKS_IDLE || column == TICKS_IO_WAIT ? 0 : ticks;
        now.stolen_ticks = ticks;
    }
    if (meter->machine.wanted_ticks) {
        news->wanted_ticks = growth(now.wanted_ticks, meter->machine.wanted_ticks);
        news->stolen_ticks = growth(now.stolen_ticks, meter->machine.stolen_ticks);
    }
    meter->machine = now;
}

/* Of several quotas, the one that binds most often stands for all. */
static void read_quota(HindranceMeter *meter, const char *folder, Hindrance *news)
{
    CgroupQuota now, *before = g_hash_table_lookup(meter->quotas, folder);
    if (!cgroup_read_quota(folder, &now))
        return;
    uint64_t throttled = before ? growth(now.throttled_periods, before->throttled_periods) : 0;
    if (before && (throttled > news->throttled_periods || !news->periods)) {
        news->quota_cpus = now.cpus;
        news->periods = growth(now.periods, before->periods);
        news->throttled_periods = throttled;
    }
    g_hash_table_insert(meter->quotas, g_strdup(folder), g_memdup2(&now, sizeof now));
}

Hindrance hindrance_meter_read(HindranceMeter *meter, const GArray *pids)
{
    Hindrance news = {0};
    read_ticks(meter, &news);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < pids->len; i++) {
        g_autoptr(GPtrArray) folders = cgroup_cpu_folders(g_array_index(pids, pid_t, i));
        for (guint j = 0; j < folders->len; j++)
            if (g_hash_table_add(seen, g_strdup(folders->pdata[j])))
                read_quota(meter, folders->pdata[j], &news);
    }
    return news;
}
