/* What differs in the static executable. portable.mk links it first, and has calls sent here. */
#include "symbolize/decode/capstone.h"

#include <glib.h>
#include <string.h>

/* The linked curses knows only the places of the distribution that it was built for. */
#define TERMINFO_FOLDERS                                                                     \
    "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo:/usr/lib64/terminfo:" \
    "/usr/share/lib/terminfo:/usr/local/share/terminfo:/run/current-system/sw/share/terminfo"

/* From terminals.sh: a name, and its description as an item of that list. A NULL name ends it. */
extern const char *const built_in_terminals[][2];

/* The linker's --wrap=NAME dictates the symbols. */
void *refuse_library(const char *name, int mode) __asm__("__wrap_dlopen");
void *refuse_module(const char *name, int mode) __asm__("__wrap___libc_dlopen_mode");
char *portable_getenv(const char *name) __asm__("__wrap_getenv");
char *real_getenv(const char *name) __asm__("__real_getenv");

/* It costs no start-up time here, since a static executable has no relocations. */
const Capstone *capstone_functions(void)
{
    static const Capstone linked = {cs_open, cs_option, cs_disasm, cs_free, cs_close};
    return &linked;
}

/* A shared library would bring in the machine's glibc beside ours, and the two may not agree. */
void *refuse_library(G_GNUC_UNUSED const char *name, G_GNUC_UNUSED int mode)
{
    return NULL;
}

/* The same for what glibc loads by itself: name services and character sets. */
void *refuse_module(G_GNUC_UNUSED const char *name, G_GNUC_UNUSED int mode)
{
    return NULL;
}

static const char *built_in_description(const char *terminal)
{
    for (size_t i = 0; terminal && built_in_terminals[i][0]; i++) {
        if (strcmp(built_in_terminals[i][0], terminal) == 0)
            return built_in_terminals[i][1];
    }
    return "";
}

/* Curses reads only the first description in the list, so it gets just the one that it will want.
 */
static void *list_terminfo(G_GNUC_UNUSED void *unused)
{
    const char *users = real_getenv("TERMINFO_DIRS");
    return g_strconcat(users ? users : "", users ? ":" : "", TERMINFO_FOLDERS ":",
                       built_in_description(real_getenv("TERM")), NULL);
}

/* Setting these variables instead would pass them on to the command that we launch. */
char *portable_getenv(const char *name)
{
    static GOnce listed = G_ONCE_INIT;
    static char utf8[] = "UTF-8";
    if (strcmp(name, "TERMINFO_DIRS") == 0)
        return g_once(&listed, list_terminfo, NULL);
    char *value = real_getenv(name);
    /* GLib would convert messages to the locale's character set, for which it has no module. */
    return !value && strcmp(name, "CHARSET") == 0 ? utf8 : value;
}
