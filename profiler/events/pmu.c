#include "profiler/events/pmu.h"

#include "profiler/host/system_files.h"

#include <linux/perf_event.h>

#define DEVICES "sys/bus/event_source/devices"
#define MIDR "sys/devices/system/cpu/cpu%d/regs/identification/midr_el1"
/* No register of an Arm core says whether it has the events from here on. */
#define FIRST_UNLISTED_EVENT 0x8000
#define UMASK_SHIFT 8

static int first_cpu(const Pmu *pmu)
{
    return g_array_index(pmu->cpus, int, 0);
}

static bool contains(const GArray *cpus, int cpu)
{
    for (guint i = 0; i < cpus->len; i++)
        if (g_array_index(cpus, int, i) == cpu)
            return true;
    return false;
}

/* Only core PMUs have a `cpus` file, except for the one that serves all of a uniform x86. */
static GArray *cpus_of(const char *name, const GArray *online)
{
    g_autoptr(GArray) own = system_cpus(DEVICES "/%s/cpus", name);
    bool all = own->len == 0 && g_str_equal(name, "cpu");
    GArray *cpus = g_array_new(FALSE, FALSE, sizeof(int));
    for (guint i = 0; i < online->len; i++)
        if (all || contains(own, g_array_index(online, int, i)))
            g_array_append_val(cpus, g_array_index(online, int, i));
    return cpus;
}

static CpuId identify(const Pmu *pmu)
{
    if (g_str_has_prefix(pmu->name, "armv"))
        return cpu_id_of_midr(system_number(0, MIDR, first_cpu(pmu)));
    g_autofree char *info = system_text("proc/cpuinfo");
    return cpu_id_of_x86(info ? info : "", system_field(info, "cpu family", 0),
                         system_field(info, "model", 0));
}

/* From a text such as "event=0xcd,umask=0x1,ldlat=3". */
static uint64_t term_of(const char *terms, const char *key)
{
    const char *term = strstr(terms, key);
    return term ? g_ascii_strtoull(term + strlen(key), NULL, 0) : 0;
}

uint64_t pmu_code(const Pmu *pmu, const char *name)
{
    g_autofree char *terms = system_text(DEVICES "/%s/events/%s", pmu->name, name);
    return terms ? term_of(terms, "event=") | term_of(terms, "umask=") << UMASK_SHIFT : 0;
}

static bool lists_event(const Pmu *pmu, const char *name)
{
    g_autofree char *code = system_text(DEVICES "/%s/events/%s", pmu->name, name);
    return code != NULL;
}

static void choose_family(Pmu *pmu)
{
    pmu->family = family_of(identify(pmu), pmu->name);
    pmu->core = pmu->family->type;
    if (pmu->family->vendor != VENDOR_ARM)
        return;
    int64_t width = system_number(0, DEVICES "/%s/caps/slots", pmu->name);
    bool has_slots = lists_event(pmu, "stall_slot");
    if (pmu->family == family_named("pmuv3") && has_slots && width > 0) {
        pmu->family = family_named("pmuv3-slots");
        pmu->core = pmu->family->type;
        pmu->core.width = (double)width;
    } else if (!has_slots && pmu->family->formulas != stalled_cycles_formulas) {
        /* KVM hides the slot events from its guests (compute_pmceid1() in Linux). */
        pmu->family = family_named("pmuv3");
        pmu->core.family = pmu->family->type.family;
    }
}

static void pmu_clear(void *data)
{
    Pmu *pmu = data;
    g_free(pmu->name);
    g_array_unref(pmu->cpus);
}

static int compare_pmus(const void *left, const void *right)
{
    return first_cpu(left) - first_cpu(right);
}

GArray *pmus_find(const GArray *online)
{
    GArray *pmus = g_array_new(FALSE, FALSE, sizeof(Pmu));
    g_array_set_clear_func(pmus, pmu_clear);
    g_autoptr(GPtrArray) names = system_list(DEVICES);
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autoptr(GArray) cpus = cpus_of(name, online);
        if (cpus->len == 0)
            continue;
        Pmu pmu = {
            .name = g_strdup(name),
            .type = system_number(PERF_TYPE_RAW, DEVICES "/%s/type", name),
            .cpus = g_steal_pointer(&cpus),
        };
        choose_family(&pmu);
        g_array_append_val(pmus, pmu);
    }
    g_array_sort(pmus, compare_pmus);
    return pmus;
}

bool pmu_has_event(const Pmu *pmu, const FamilyEvent *event)
{
    return pmu->family->vendor != VENDOR_ARM || event->config >= FIRST_UNLISTED_EVENT ||
           lists_event(pmu, event->name);
}
