#include "symbolize/decode/capstone.h"

#include <dlfcn.h>
#include <glib.h>

/*
 * Linking it would double our start-up, to 5 ms: it has 87,000 relocations. We must reach main()
 * within one time slice, since beside 1,000 busy threads the next comes seconds later.
 */
static void *load(G_GNUC_UNUSED void *unused)
{
    static Capstone capstone;
    void *library = dlopen("libcapstone.so." G_STRINGIFY(CS_API_MAJOR), RTLD_LAZY);
    if (!library) {
        g_printerr("ipcprof: cannot disassemble: %s\n", dlerror());
        return NULL;
    }
    capstone.open = dlsym(library, "cs_open");
    capstone.option = dlsym(library, "cs_option");
    capstone.disasm = dlsym(library, "cs_disasm");
    capstone.free = dlsym(library, "cs_free");
    capstone.close = dlsym(library, "cs_close");
    return &capstone;
}

const Capstone *capstone_functions(void)
{
    static GOnce loaded = G_ONCE_INIT;
    return g_once(&loaded, load, NULL);
}
