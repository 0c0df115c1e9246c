# The demos' lessons depend on the code that these options give, so CFLAGS does not apply.
EXAMPLES := $(patsubst docs/%.c,$(BUILD)/%,$(wildcard docs/examples/*.c))

all: $(EXAMPLES)

$(BUILD)/examples/%: docs/examples/%.c | $(LIBRARIES_FOUND)
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -pthread -fno-tree-vectorize -fno-tree-slp-vectorize -o $@ $<

.PHONY: demo
demo:
	@scripts/packages.sh install build
	@$(MAKE) --no-print-directory $(JOBS) all
	@scripts/may-profile.sh $(BUILD)/ipcprof -d 8 -- $(BUILD)/examples/image 1000000
