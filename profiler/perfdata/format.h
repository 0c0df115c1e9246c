/* The numbers of perf's file format (tools/perf/Documentation/perf.data-file-format.txt). */
#pragma once

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_BIG_ENDIAN "2ELIFREP"
#define PERF_MAGIC_VERSION_1 "PERFFILE"
#define PERF_MAGIC_BYTES 8

/* A pipe's header is only the magic and its own size; all else follows as records. */
#define PIPE_HEADER_BYTES 16

/* Records that the tools write themselves. The kernel's have lower numbers. */
typedef enum {
    TOOL_RECORD_FIRST = 64,
    TOOL_RECORD_ATTR = 64,
    TOOL_RECORD_EVENT_TYPE = 65,
    TOOL_RECORD_TRACING_DATA = 66,
    TOOL_RECORD_BUILD_ID = 67,
    TOOL_RECORD_FINISHED_ROUND = 68,
    TOOL_RECORD_AUXTRACE = 71,
    TOOL_RECORD_EVENT_UPDATE = 78,
    TOOL_RECORD_FEATURE = 80,
    TOOL_RECORD_COMPRESSED = 81,
    TOOL_RECORD_COMPRESSED_PADDED = 83,
    TOOL_RECORD_SIMPLEPERF_EVENT_IDS = 32774,
} ToolRecord;

/* Optional sections, which follow the data in the order of their numbers. */
typedef enum {
    FEATURE_BUILD_IDS = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OS_RELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_CPU_COUNT = 7,
    FEATURE_CPU_NAME = 8,
    FEATURE_CPU_ID = 9,
    FEATURE_COMMAND_LINE = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_PMU_NAMES = 16,
    FEATURE_CACHES = 20,
    FEATURE_DIRECTORY = 24,
    FEATURE_CLOCK_DATA = 29,
    FEATURE_SIMPLEPERF_FILES = 128,
    FEATURE_SIMPLEPERF_META = 129,
    FEATURE_SIMPLEPERF_FILES_2 = 132,
    FEATURE_SIMPLEPERF_FIRST_MAPS = 134,
    FEATURE_COUNT = 256,
} Feature;
