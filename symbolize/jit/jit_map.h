/*
 * The map in which a JIT compiler lists its code: lines of "START SIZE name", in hexadecimal.
 *
 * A runtime may put new code where old code was, so an address alone does not name a function. Each
 * function therefore has offsets of its own: its addresses if it is the first to use them, and
 * otherwise numbers above every address.
 */
#pragma once

#include "symbolize/module/module.h"

/* Longer lines are skipped. */
#define JIT_MAP_MAX_LINE_BYTES 16384

typedef struct JitMap JitMap;

/* The lines have no times, so all that is known is between which two one was written. */
typedef struct {
    uint64_t earliest_ns, latest_ns;
} WriteTime;

#define WRITE_TIME_UNKNOWN ((WriteTime){0, UINT64_MAX})

JitMap *jit_map_new(void);
void jit_map_free(JitMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JitMap, jit_map_free)

/*
 * Parses the next bytes of the file, cut anywhere. A line counts once it is whole, and from then on
 * replaces the earlier ones that it overlaps. Malformed and repeated lines are skipped.
 */
void jit_map_feed(JitMap *map, const void *bytes, size_t size, WriteTime written);

/* The same for one function that is known in another way. */
void jit_map_add(JitMap *map, uint64_t start, uint64_t size, const char *name, WriteTime written);

/* Says that the last bytes fed were written no earlier than this. */
void jit_map_date_end(JitMap *map, uint64_t earliest_ns);

/* Counts a last line that has no line break. */
void jit_map_accept_last_line(JitMap *map);

/* Forgets an unfinished line, as the file is being written afresh. */
void jit_map_rewind(JitMap *map);

/*
 * The offset of the code that was at `address` at that time. If it may have been any of several
 * functions, the offset leads to a name that lists them: "old or new".
 */
uint64_t jit_map_offset_at(JitMap *map, uint64_t address, uint64_t time_ns);

/* An offset for `address` that no later line will name. */
uint64_t jit_map_nameless_offset(uint64_t address);

bool jit_map_find(const JitMap *map, uint64_t offset, Symbol *symbol);

/* The address of an offset, unless its function has been replaced or is in doubt. */
bool jit_map_present_address(const JitMap *map, uint64_t offset, uint64_t *address);
