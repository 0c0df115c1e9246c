#include "profiler/host/process/lineage.h"

#include "profiler/host/process/process.h"

struct Lineage {
    GHashTable *pids;
    bool with_children;
};

Lineage *lineage_new(bool with_children)
{
    return g_memdup2(&(Lineage){g_hash_table_new(NULL, NULL), with_children}, sizeof(Lineage));
}

void lineage_free(Lineage *lineage)
{
    if (lineage)
        g_hash_table_unref(lineage->pids);
    g_free(lineage);
}

static void add_all(Lineage *lineage, const GArray *pids)
{
    for (guint i = 0; pids && i < pids->len; i++)
        g_hash_table_add(lineage->pids, GINT_TO_POINTER(g_array_index(pids, pid_t, i)));
}

void lineage_add(Lineage *lineage, const GArray *roots)
{
    g_autoptr(GArray) descendants = lineage->with_children ? process_descendants(roots) : NULL;
    add_all(lineage, roots);
    add_all(lineage, descendants);
}

void lineage_remove(Lineage *lineage, pid_t pid)
{
    g_hash_table_remove(lineage->pids, GINT_TO_POINTER(pid));
}

void lineage_note_fork(Lineage *lineage, pid_t pid, pid_t parent_pid)
{
    if (pid == parent_pid)
        return;
    if (lineage->with_children && lineage_has(lineage, parent_pid))
        g_hash_table_add(lineage->pids, GINT_TO_POINTER(pid));
    else
        lineage_remove(lineage, pid);
}

bool lineage_has(const Lineage *lineage, pid_t pid)
{
    return g_hash_table_contains(lineage->pids, GINT_TO_POINTER(pid));
}
