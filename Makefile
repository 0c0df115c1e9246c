# `make` builds build/ipcprof and installs nothing. Each folder's .mk file holds its own rules.

VERSION := 0.2.0
BUILD ?= build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
# scripts/packages.sh unpacks libunwind here where installing it would remove other packages.
UNWIND_LIB := $(wildcard build/libunwind/usr/lib/$(ARCH)-linux-gnu)
UNWIND_CFLAGS := $(if $(UNWIND_LIB),-isystem build/libunwind/usr/include/$(ARCH)-linux-gnu)
UNWIND_LIBS := $(if $(UNWIND_LIB),-L$(UNWIND_LIB) -lunwind-generic -lunwind)
PACKAGES := glib-2.0 libelf libdw $(if $(UNWIND_LIB),,libunwind-generic) ncursesw sqlite3 jansson \
            capstone libseccomp libzstd liblzma zlib
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
            -Wundef -Wwrite-strings $(if $(WERROR),-Werror)

PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null))
# RHEL 9's. The compiler warns of any call that a later GLib brought.
OLDEST_GLIB := -DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68
BASE_CFLAGS = -std=gnu11 -D_GNU_SOURCE -DIPCPROF_VERSION='"$(VERSION)"' -I. $(UNWIND_CFLAGS) \
              $(filter-out -D_XOPEN_SOURCE%,$(PACKAGE_CFLAGS)) $(OLDEST_GLIB) -DNCURSES_WIDECHAR=1 -pthread
# These have no .pc file, or not in every release.
OTHER_LIBS := -lZydis -ldeflate -liberty -lm -pthread
# libunwind exports _Unwind_* too, and must not shadow libgcc's.
LIBS := -Wl,--no-as-needed -lgcc_s -Wl,--as-needed $(UNWIND_LIBS) \
        $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) $(OTHER_LIBS)

LIBRARY_FOLDERS := tui reports profiler symbolize base
LIBRARY_SOURCES := $(sort $(shell find $(LIBRARY_FOLDERS) -name '*.c'))
CLI_SOURCES := $(wildcard cli/*.c)
LIBRARY := $(BUILD)/libipcprof.a
LIBRARIES_FOUND := $(BUILD)/libraries-found
# For the targets that run make again, once they have installed what it needs.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all clean
all: $(BUILD)/ipcprof

# These may add to or filter LIBRARY_SOURCES, so they come before the rules that use it.
include $(sort $(shell find $(LIBRARY_FOLDERS) docs packaging scripts tests -name '*.mk'))

# `doctor --verify` finds its loops by name, also in a stripped ipcprof.
KEEP_LOOP_NAMES := $(foreach loop,chain wide branches chase,-Wl,--export-dynamic-symbol=verify_$(loop))

$(BUILD)/ipcprof: $(CLI_SOURCES:%.c=$(BUILD)/%.o) $(LIBRARY)
	@echo "  LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) $(KEEP_LOOP_NAMES) -o $@ $^ $(LIBS)

$(LIBRARY): $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o)
	@$(RM) $@
	@$(AR) rcsT $@ $^

$(BUILD)/%.o: %.c | $(LIBRARIES_FOUND)
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(CC) $(BASE_CFLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(LIBRARIES_FOUND):
	@CC="$(CC) $(UNWIND_CFLAGS) $(CPPFLAGS)" PKG_CONFIG="$(PKG_CONFIG)" scripts/packages.sh check
	@mkdir -p $(@D) && touch $@

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(addprefix $(BUILD)/,cli $(LIBRARY_FOLDERS) packaging tests) -name '*.d' 2>/dev/null)
