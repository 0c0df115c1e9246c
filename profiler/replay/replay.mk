# Replay is for x86-64. Elsewhere one file stands in for it and says so.

ifeq ($(ARCH),x86_64)
LIBRARY_SOURCES := $(filter-out profiler/replay/unsupported.c,$(LIBRARY_SOURCES))
else
LIBRARY_SOURCES := $(filter-out profiler/replay/%,$(LIBRARY_SOURCES)) profiler/replay/unsupported.c
endif
