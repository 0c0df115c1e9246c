#include "symbolize/jit/jit_map.h"

#include "symbolize/elf/demangle.h"

#include <inttypes.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* No process has addresses this high. Offsets from here on stand for code that no line names. */
#define NAMELESS_OFFSETS (UINT64_C(1) << 60)
/* These are given out to functions that cannot have their addresses as offsets. */
#define FIRST_SPARE_OFFSET (UINT64_C(1) << 61)
#define SPARE_OFFSETS_END (UINT64_C(1) << 62)

/* A longer list would tell the reader no more. */
#define MOST_LISTED 3
/* Keeps a sample cheap at an address that has been reused without end. */
#define MOST_DOUBTS 16

typedef struct {
    uint64_t start, end;
} Extent;

/* A function, or without a name, the rest of one that another has overwritten in part. */
typedef struct {
    Extent addresses; /* first, as the key of `present` */
    Extent offsets;   /* empty until it has any */
    WriteTime written;
    GPtrArray *replaced; /* the Entries that were at its addresses, in order; NULL if none */
    bool present;
    char name[];
} Entry;

struct JitMap {
    GPtrArray *entries; /* owns them all */
    GTree *present;     /* addresses -> the latest Entry there */
    GTree *by_offset;   /* offsets -> Entry */
    GHashTable *doubts; /* extent and name -> an Entry that stands for several functions */
    uint64_t spare_offset;
    Entry *last;   /* of the line that the bytes so far end with, or NULL */
    GString *line; /* the unfinished one, cut to just past the limit */
};

/* Extents that overlap are equal, so one search finds whatever an address or a range touches. */
static gint compare_extents(gconstpointer left, gconstpointer right)
{
    const Extent *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static int compare_entries(const void *left, const void *right)
{
    return compare_extents(*(const Extent *const *)left, *(const Extent *const *)right);
}

static void entry_free(void *data)
{
    Entry *entry = data;
    g_clear_pointer(&entry->replaced, g_ptr_array_unref);
    g_free(entry);
}

JitMap *jit_map_new(void)
{
    JitMap *map = g_new(JitMap, 1);
    *map = (JitMap){
        .entries = g_ptr_array_new_with_free_func(entry_free),
        .present = g_tree_new(compare_extents),
        .by_offset = g_tree_new(compare_extents),
        .doubts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .spare_offset = FIRST_SPARE_OFFSET,
        .line = g_string_new(NULL),
    };
    return map;
}

void jit_map_free(JitMap *map)
{
    g_tree_unref(map->present);
    g_tree_unref(map->by_offset);
    g_hash_table_unref(map->doubts);
    g_ptr_array_unref(map->entries);
    g_string_free(map->line, TRUE);
    g_free(map);
}

static Entry *find_entry(GTree *tree, uint64_t place)
{
    return place < UINT64_MAX ? g_tree_lookup(tree, &(Extent){place, place + 1}) : NULL;
}

static Entry *add_entry(JitMap *map, Extent addresses, const char *name, WriteTime written)
{
    size_t name_size = strlen(name) + 1;
    Entry *entry = g_malloc(sizeof *entry + name_size);
    *entry = (Entry){.addresses = addresses, .written = written};
    memcpy(entry->name, name, name_size);
    g_ptr_array_add(map->entries, entry);
    return entry;
}

static void set_offsets(JitMap *map, Entry *entry, uint64_t first)
{
    entry->offsets = (Extent){first, first + (entry->addresses.end - entry->addresses.start)};
    g_tree_insert(map->by_offset, &entry->offsets, entry);
}

static void note_replaced(Entry *entry, Entry *old)
{
    if (!entry->replaced)
        entry->replaced = g_ptr_array_new();
    g_ptr_array_add(entry->replaced, old);
}

static void make_present(JitMap *map, Entry *entry)
{
    entry->present = true;
    g_tree_insert(map->present, &entry->addresses, entry);
}

/* Keeps the way to `old` open from those of its addresses that nothing new has taken. */
static void leave_rest(JitMap *map, Entry *old, Extent rest, WriteTime written)
{
    if (rest.start >= rest.end)
        return;
    Entry *entry = add_entry(map, rest, "", written);
    if (*old->name) {
        note_replaced(entry, old);
    } else { /* a rest of a rest */
        entry->written = old->written;
        entry->replaced = g_ptr_array_ref(old->replaced);
    }
    make_present(map, entry);
}

/* NULL if the function is there already. */
static Entry *add_function(JitMap *map, Extent addresses, const char *name, WriteTime written)
{
    Entry *old = g_tree_lookup(map->present, &addresses);
    if (old && old->addresses.start == addresses.start && old->addresses.end == addresses.end &&
        g_str_equal(old->name, name))
        return NULL;
    Entry *entry = add_entry(map, addresses, name, written);
    for (; old; old = g_tree_lookup(map->present, &addresses)) {
        g_tree_remove(map->present, &old->addresses);
        old->present = false;
        note_replaced(entry, old);
        leave_rest(map, old, (Extent){old->addresses.start, addresses.start}, written);
        leave_rest(map, old, (Extent){addresses.end, old->addresses.end}, written);
    }
    if (entry->replaced)
        g_ptr_array_sort(entry->replaced, compare_entries);
    else
        set_offsets(map, entry, addresses.start);
    make_present(map, entry);
    return entry;
}

static bool take_number(char **text, uint64_t *number)
{
    bool starts_well = g_ascii_isxdigit(**text);
    *number = g_ascii_strtoull(*text, text, 16);
    size_t blanks = strspn(*text, " \t");
    *text += blanks;
    return starts_well && blanks > 0;
}

static bool is_extent(uint64_t start, uint64_t size)
{
    return start + size > start && start + size <= NAMELESS_OFFSETS;
}

void jit_map_add(JitMap *map, uint64_t start, uint64_t size, const char *name, WriteTime written)
{
    if (is_extent(start, size))
        add_function(map, (Extent){start, start + size}, name, written);
}

static Entry *add_line(JitMap *map, char *line, WriteTime written)
{
    if (g_str_has_prefix(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    line += strspn(line, " \t");
    uint64_t start, size;
    if (!take_number(&line, &start) || !take_number(&line, &size) || !is_extent(start, size) ||
        !*g_strchomp(line))
        return NULL;
    return add_function(map, (Extent){start, start + size}, line, written);
}

void jit_map_feed(JitMap *map, const void *bytes, size_t size, WriteTime written)
{
    for (const char *text = bytes; size > 0;) {
        const char *newline = memchr(text, '\n', size);
        size_t length = newline ? (size_t)(newline - text) : size;
        size_t room = JIT_MAP_MAX_LINE_BYTES + 1 - map->line->len;
        g_string_append_len(map->line, text, (gssize)MIN(length, room));
        map->last = NULL;
        if (!newline)
            return;
        if (map->line->len <= JIT_MAP_MAX_LINE_BYTES)
            map->last = add_line(map, map->line->str, written);
        g_string_truncate(map->line, 0);
        text += length + 1;
        size -= length + 1;
    }
}

void jit_map_date_end(JitMap *map, uint64_t earliest_ns)
{
    if (map->last)
        map->last->written.earliest_ns = MAX(map->last->written.earliest_ns, earliest_ns);
}

void jit_map_accept_last_line(JitMap *map)
{
    g_autofree char *line = g_strdup(map->line->str);
    if (map->line->len <= JIT_MAP_MAX_LINE_BYTES)
        add_line(map, line, WRITE_TIME_UNKNOWN);
}

void jit_map_rewind(JitMap *map)
{
    g_string_truncate(map->line, 0);
}

static Entry *entry_before(const Entry *entry, uint64_t address)
{
    const Extent *key = &(Extent){address, address + 1};
    Entry **found = entry->replaced ? bsearch(&key, entry->replaced->pdata, entry->replaced->len,
                                              sizeof(gpointer), compare_entries)
                                    : NULL;
    return found ? *found : NULL;
}

/* The functions that may have been at an address, newest first, and each name once. */
typedef struct {
    Entry *entries[MOST_LISTED];
    size_t count;
    bool more;
} Candidates;

static void add_candidate(Candidates *candidates, Entry *entry)
{
    for (size_t i = 0; i < candidates->count; i++)
        if (g_str_equal(candidates->entries[i]->name, entry->name))
            return;
    if (candidates->count < MOST_LISTED)
        candidates->entries[candidates->count++] = entry;
    else
        candidates->more = true;
}

static Candidates find_candidates(Entry *entry, uint64_t address, uint64_t time_ns)
{
    Candidates candidates = {0};
    for (size_t doubts = 0; entry;) {
        Entry *before = entry_before(entry, address);
        /* The first code at an address may well run before its line is written. */
        bool possible = time_ns >= entry->written.earliest_ns || !before;
        if (possible && *entry->name)
            add_candidate(&candidates, entry);
        if (time_ns >= entry->written.latest_ns || (possible && ++doubts == MOST_DOUBTS))
            break;
        entry = before;
    }
    return candidates;
}

static Entry *entry_for_doubt(JitMap *map, const Candidates *candidates)
{
    g_autoptr(GString) name = g_string_new(NULL);
    for (size_t i = candidates->count; i-- > 0;) {
        g_autofree char *demangled = demangle(candidates->entries[i]->name);
        g_string_append_printf(name, "%s%s", demangled, i > 0 ? " or " : "");
    }
    g_string_append(name, candidates->more ? " or another" : "");
    Extent addresses = candidates->entries[0]->addresses;
    g_autofree char *key =
        g_strdup_printf("%" PRIx64 " %" PRIx64 " %s", addresses.start, addresses.end, name->str);
    Entry *entry = g_hash_table_lookup(map->doubts, key);
    if (!entry) {
        entry = add_entry(map, addresses, name->str, WRITE_TIME_UNKNOWN);
        g_hash_table_insert(map->doubts, g_steal_pointer(&key), entry);
    }
    return entry;
}

static bool ensure_offsets(JitMap *map, Entry *entry)
{
    uint64_t size = entry->addresses.end - entry->addresses.start;
    if (!entry->offsets.end && size <= SPARE_OFFSETS_END - map->spare_offset) {
        set_offsets(map, entry, map->spare_offset);
        map->spare_offset += size;
    }
    return entry->offsets.end != 0;
}

uint64_t jit_map_nameless_offset(uint64_t address)
{
    return NAMELESS_OFFSETS + address;
}

uint64_t jit_map_offset_at(JitMap *map, uint64_t address, uint64_t time_ns)
{
    Entry *entry = find_entry(map->present, address);
    if (!entry)
        return address; /* a later line may name it */
    Candidates candidates = find_candidates(entry, address, time_ns);
    entry = candidates.count > 1 ? entry_for_doubt(map, &candidates) : candidates.entries[0];
    if (!entry || !ensure_offsets(map, entry))
        return jit_map_nameless_offset(address);
    return entry->offsets.start + (address - entry->addresses.start);
}

bool jit_map_find(const JitMap *map, uint64_t offset, Symbol *symbol)
{
    const Entry *entry = find_entry(map->by_offset, offset);
    if (entry)
        *symbol = (Symbol){demangle(entry->name), entry->offsets.start, entry->addresses.start,
                           entry->offsets.end - entry->offsets.start};
    return entry;
}

bool jit_map_present_address(const JitMap *map, uint64_t offset, uint64_t *address)
{
    const Entry *entry = find_entry(map->by_offset, offset);
    *address = entry ? entry->addresses.start + (offset - entry->offsets.start) : offset;
    return !entry || entry->present;
}
