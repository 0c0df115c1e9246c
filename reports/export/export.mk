# The assembler reads these into the object, so the compiler's own list of dependencies lacks them.
$(BUILD)/reports/export/html.o: $(wildcard reports/export/page/*)
