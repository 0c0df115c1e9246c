# `make install`, `make dist` and `make deb`.

PREFIX ?= /usr/local
ROOT = $(DESTDIR)$(PREFIX)
DIST := ipcprof-$(VERSION)
PACKAGES_FOLDER ?= $(BUILD)
DEB_TREE = $(PACKAGES_FOLDER)/deb
# zsh looks in site-functions, except under Debian's /usr.
ZSH_FOLDER ?= share/zsh/site-functions

.PHONY: install uninstall dist deb

install: all
	install -D -m 755 $(BUILD)/ipcprof "$(ROOT)/bin/ipcprof"
	install -D -m 755 -t "$(ROOT)/libexec/ipcprof" $(EXAMPLES)
	install -D -m 644 docs/ipcprof.1 "$(ROOT)/share/man/man1/ipcprof.1"
	install -D -m 644 packaging/completion.bash "$(ROOT)/share/bash-completion/completions/ipcprof"
	install -D -m 644 packaging/completion.zsh "$(ROOT)/$(ZSH_FOLDER)/_ipcprof"
	install -D -m 644 -t "$(ROOT)/share/doc/ipcprof" README.md CHANGELOG.md LICENSE
	install -D -m 644 -t "$(ROOT)/share/doc/ipcprof/docs" $(filter-out %.1,$(wildcard docs/*.*))
	install -D -m 644 -t "$(ROOT)/share/doc/ipcprof/docs/reference" $(wildcard docs/reference/*.md)
	install -D -m 644 -t "$(ROOT)/share/doc/ipcprof/docs/internals" $(wildcard docs/internals/*.md)
	install -D -m 644 -t "$(ROOT)/share/doc/ipcprof/docs/examples" \
	    $(wildcard docs/examples/*.c docs/examples/*.cpp)

uninstall:
	$(RM) "$(ROOT)/bin/ipcprof" "$(ROOT)/share/man/man1/ipcprof.1" \
	    "$(ROOT)/share/bash-completion/completions/ipcprof" "$(ROOT)/$(ZSH_FOLDER)/_ipcprof"
	$(RM) -r "$(ROOT)/libexec/ipcprof" "$(ROOT)/share/doc/ipcprof"

# The last commit, not the working tree.
dist:
	@mkdir -p $(PACKAGES_FOLDER)
	git archive --prefix=$(DIST)/ -o $(PACKAGES_FOLDER)/$(DIST).tar.gz HEAD

deb: all
	$(RM) -r $(DEB_TREE)
	$(MAKE) --no-print-directory install DESTDIR=$(DEB_TREE)/debian/ipcprof PREFIX=/usr \
	    ZSH_FOLDER=share/zsh/vendor-completions
	packaging/deb.sh $(DEB_TREE) $(VERSION) $(PACKAGES_FOLDER)
