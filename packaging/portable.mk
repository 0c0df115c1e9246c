# `make portable`: the usual objects in one static executable, with the notices of its libraries.

PORTABLE = $(PACKAGES_FOLDER)/portable
PORTABLE_PARTS := $(BUILD)/packaging
# Debian has Zydis only as a shared library, so its source package is fetched into this folder.
ZYDIS_SOURCE ?= $(PORTABLE_PARTS)/zydis-source
# See packaging/portable.c.
PORTABLE_WRAPS := -Wl,--wrap=dlopen,--wrap=__libc_dlopen_mode,--wrap=getenv
# Not every .pc file lists what its archive needs, so the linker searches them all in a group.
PORTABLE_LIBS = -L$(PORTABLE_PARTS) -Wl,--start-group $(UNWIND_LIBS) \
                $(shell $(PKG_CONFIG) --static --libs $(PACKAGES)) $(OTHER_LIBS) -Wl,--end-group
BUILT_IN_TERMINALS := xterm xterm-256color screen screen-256color tmux tmux-256color linux vt100

.PHONY: portable portable-files

portable:
	@scripts/packages.sh install build portable
	+@$(MAKE) --no-print-directory $(JOBS) portable-files

# The symbols stay: `doctor --verify` finds its loops by name.
portable-files: $(PORTABLE_PARTS)/ipcprof
	@mkdir -p $(PORTABLE)
	@strip --strip-debug -o $(PORTABLE)/ipcprof $<
	@packaging/notices.sh $(VERSION) $<.map >$(PORTABLE)/NOTICES
	@echo "Copy $(PORTABLE)/ipcprof to any $(ARCH) Linux. If you pass it on, see NOTICES beside it."

# The linker warns that getpwuid() and its like need shared libraries, which portable.c rules out.
$(PORTABLE_PARTS)/ipcprof: $(addprefix $(PORTABLE_PARTS)/,portable.o terminals.o libZydis.a) \
                           $(CLI_SOURCES:%.c=$(BUILD)/%.o) $(LIBRARY)
	@echo "  LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -static $(PORTABLE_WRAPS) -Wl,-Map=$@.map -o $@ $(filter %.o,$^) \
	    $(LIBRARY) $(PORTABLE_LIBS) 2>$@.log || { cat $@.log >&2; exit 1; }

$(PORTABLE_PARTS)/terminals.o: packaging/terminals.sh packaging/portable.mk
	@mkdir -p $(@D)
	@$< $(BUILT_IN_TERMINALS) >$(@:.o=.c)
	@$(CC) -c -o $@ $(@:.o=.c)

# Our objects were compiled with the installed headers, whose types change between versions.
$(PORTABLE_PARTS)/libZydis.a: | $(ZYDIS_SOURCE)
	@cmp -s $(ZYDIS_SOURCE)/include/Zydis/Zydis.h /usr/include/Zydis/Zydis.h || \
	    { echo "$(ZYDIS_SOURCE) is not the source of the installed Zydis" >&2; exit 1; }
	@echo "  CC Zydis"
	@mkdir -p $(@D)/zydis
	@for file in $(ZYDIS_SOURCE)/src/*.c; do \
	    $(CC) $(CFLAGS) -g0 -DNDEBUG -I$(ZYDIS_SOURCE)/include -I$(ZYDIS_SOURCE)/src -c \
	        -o $(@D)/zydis/$$(basename $$file .c).o $$file || exit; \
	done
	@$(AR) rcs $@ $(@D)/zydis/*.o

$(PORTABLE_PARTS)/zydis-source:
	@packaging/fetch-source.sh libzydis-dev $@
