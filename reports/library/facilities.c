#include "reports/library/facilities.h"

#include "reports/diagnose/origin.h"
#include "reports/row/short_name.h"

/*
 * Patterns have * and ?, and spaces between them, for C, C++, Rust and Go. They are tried
 * only on library code, and the first match counts. Function names lack their arguments, and
 * inlined ones may lack their scope.
 */
static const struct {
    const char *functions, *paths;
    bool calls_back; /* it inlines the user's comparisons, which then share its fate */
    Facility facility;
} known[] = {
    {"*pthread_mutex_* *pthread_rwlock_* *pthread_spin_* *lll_lock* *lll_mutex* *gthread_mutex* "
     "gomp_mutex_* GOMP_critical_* omp_set_lock sync.(*Mutex)* sync.(*RWMutex)*",
     "*/std_mutex.h */shared_mutex */__mutex* */mutex */mutex.rs */mutex/*.rs */rwlock.rs "
     "*/rwlock/*.rs */parking_lot*",
     .facility =
         {"a lock's own work",
          "Take the lock less often, by doing a batch of work each time. If threads compete "
          "for it, split the data among several locks.",
          .specific = true, .kind = FACILITY_LOCK}},
    {"*gomp_*barrier_wait* *__kmp_wait* *__kmp_*barrier* *pthread_barrier_wait* *pthread_cond_* "
     "*sem_wait* "
     "*sem_post* *sched_yield",
     "*/libgomp.so*",
     .facility = {"where threads wait for each other",
                  "Hand out the work in larger and more even pieces, and use no more threads than "
                  "there are free cores.",
                  .specific = true, .kind = FACILITY_WAITING}},
    {"*_Sp_counted_* *__shared_count* *__release_shared* *__add_shared* _M_add_ref_* _M_release* "
     "*Arc*::clone *Arc*::drop* clone?*Arc* drop?*Arc*",
     "",
     .facility = {"the counting of a shared pointer's references",
                  "Copy the pointer less often: pass a reference to it, or move it.",
                  .specific = true}},
    {"malloc* aligned_alloc posix_memalign *memalign calloc realloc free cfree _int_malloc "
     "_int_free* _int_realloc *libc_malloc "
     "*libc_calloc "
     "*libc_realloc *libc_free tcache_* unlink_chunk* operator?new* operator?delete* "
     "*__rust_*alloc* "
     "*__rdl_*alloc* *_M_realloc_* *RawVec*grow* *finish_grow runtime.malloc* runtime.newobject "
     "runtime.growslice "
     "runtime.gcBg* runtime.gcDrain* runtime.gcAssist* runtime.scanobject runtime.greyobject "
     "runtime.findObject",
     "*/malloc.c */libjemalloc* */libtcmalloc* */libmimalloc* */runtime/mgc*.go",
     .facility =
         {"the memory allocator",
          "Allocate less often: reuse objects and buffers, reserve room beforehand, or keep "
          "small items together in one array.",
          .specific = true, .kind = FACILITY_ALLOCATOR}},
    {"*_Hashtable* *_Map_base* *__hash_table* *_Hash_bytes *hashbrown::* *HashMap* *Hasher* "
     "*::hash_one runtime.mapa* runtime.mapdelete* runtime.memhash* aeshash* "
     "internal/runtime/maps.*",
     "*/hashtable.h */hashtable_policy.h */unordered_map* */unordered_set* */__hash_table "
     "*/hashbrown* */collections/hash/* */hash/sip.rs",
     true,
     {"a hash table's work",
      "Look each key up only once, reserve room beforehand, and try cheaper keys or another hash "
      "function. If the keys are small numbers, index an array instead.",
      "A hash table scatters its entries, so no order of the loops helps. Make the entries smaller "
      "or fewer, or use a table that keeps them in one array. If the keys are dense numbers, index "
      "an array instead.",
      true, FACILITY_OTHER}},
    {"std::*map::*er_bound std::*set::*er_bound std::_Rb_tree::*er_bound "
     "std::_Rb_tree_*iterator::operator++ std::_Rb_tree_*iterator::operator-- *_Rb_tree_increment "
     "*::btree::*range*",
     "",
     true,
     {"an ordered map or set, whose order you use",
      "If it seldom changes, keep it in a sorted array, and search that by halves. Otherwise ask "
      "it "
      "less often, or for the keys in their order.",
      .specific = true}},
    {"*_Rb_tree* std::*__tree* *::btree::*",
     "*/stl_tree.h */stl_map.h */stl_set.h */__tree */collections/btree/*",
     true,
     {"an ordered map or set, which compares its way down a tree",
      "If you do not need the order, use a hash table. If it seldom changes, try a sorted array.",
      .specific = true}},
    {"std::*__introsort* std::*_insertion_sort* std::__unguarded_* std::*sort std::*__sort* "
     "std::*__merge_* std::*__move_merge* __introsort* __unguarded_* *::sort::* *qsort* msort_* "
     "sort.* slices.*sort* slices.*Sort* "
     "slices.partition*",
     "*/__algorithm/*sort.h */slice/sort*",
     true,
     {"a library's sort",
      "Sort less often, or only the part that you need. If the items are large or slow to "
      "compare, sort small keys with indexes instead.",
      .specific = true}},
    {"*__lower_bound *__upper_bound *binary_search* bsearch",
     "",
     true,
     {"a binary search",
      "Search less often, or for the keys in their order. To find exact keys, use a hash table.",
      .specific = true}},
    {"",
     "*/stl_heap.h */__algorithm/sift_down.h */binary_heap/*",
     true,
     {"the upkeep of a heap",
      "Keep its items small and few, and leave out those that can never reach the top.",
      .specific = true}},
    {"*memcpy* *memmove* *memset* *mempcpy* runtime.memclr* runtime.duff* std::swap std::iter_swap",
     "",
     .facility = {"the copying or filling of memory",
                  "Copy less: pass references, move indexes instead of large items, and clear only "
                  "what is needed.",
                  .specific = true, .kind = FACILITY_COPYING}},
    {"std::*vector::erase std::vector::_M_erase std::vector::_M_insert_aux "
     "std::*basic_string::*erase alloc::vec::Vec::remove alloc::vec::Vec::try_remove "
     "alloc::vec::Vec::insert*",
     "",
     .facility =
         {"the shifting of an array's items, to close or open a gap",
          "Each removal or insertion shifts all the later items of the array. At its front, "
          "use a deque or move an index instead. Elsewhere, make many changes in one pass, "
          "or fill the gap with the last item if the order is free.",
          .specific = true, .kind = FACILITY_COPYING}},
    {"*strlen* *strcmp* *strncmp* *strcasecmp* *memcmp* *strchr* *memchr* *strstr* *strcat* "
     "*strcpy*",
     "",
     .facility = {"the scanning or comparing of strings",
                  "Go over each string less often: keep its length, or stand a number in for a "
                  "string that is compared many times.",
                  .specific = true}},
    {"*printf* *scanf* *strtod* *strtof* *strtol* *strtou* __mpn_* _itoa* *::num_put* *::num_get* "
     "*core::fmt::* fmt.* "
     "strconv.*",
     "",
     .facility = {"the formatting or parsing of text",
                  "Convert fewer values, keep them in binary, or use a plainer conversion.",
                  .specific = true}},
    {"__ieee754_* __sin* __cos* __exp* __log* __pow* __tan* __atan* pow exp log math.*",
     "*/libm.so* */libm-* */libmvec*",
     .facility = {"a mathematical function",
                  "Call it less often: move it out of loops, keep results that recur, and write a "
                  "small whole power as a product.",
                  .specific = true}},
    {"*clock_gettime* *gettimeofday*", "",
     .facility = {"the reading of the clock",
                  "Read it less often, such as once for each batch of work.", .specific = true}},
};

static const Facility by_origin[] = {
    [ORIGIN_LIBRARY] = {"code of a library or an installed program",
                        "What you can change is how it is used: ask less of it, keep results that "
                        "recur, or try other settings or another implementation.",
                        "What you can change is the data that it gets: make that smaller, or hand "
                        "it over in pieces that fit the cache.",
                        false, FACILITY_OTHER},
    [ORIGIN_INTERPRETER] = {"the runtime of your program's language",
                            "What you can change is the program that it runs: find the hot "
                            "functions with that language's profiler, and do less in them or "
                            "leave their loops to a compiled library.",
                            "What you can change is the program that it runs: keep fewer and "
                            "smaller objects, and numbers in packed arrays.",
                            false, FACILITY_OTHER},
    [ORIGIN_JIT] = {"code that a compiler made at run time",
                    "What you can change is its source: do less work there, and keep the types "
                    "in its hot paths few and steady.",
                    "What you can change is its data: keep fewer and smaller objects, numbers in "
                    "packed arrays, and visit them in order.",
                    false, FACILITY_OTHER},
    [ORIGIN_KERNEL] = {"the kernel's work for your program",
                       "Ask less of it: make fewer and larger system calls, and reuse memory and "
                       "threads instead of getting new ones.",
                       NULL, false, FACILITY_OTHER},
};

/* GPatternSpec, by the index in `known`. */
typedef struct {
    GPtrArray *functions, *paths;
} Patterns;

static GPtrArray *compile(const char *patterns)
{
    GPtrArray *compiled = g_ptr_array_new();
    g_auto(GStrv) each = g_strsplit(patterns, " ", -1);
    for (char **pattern = each; *pattern; pattern++)
        g_ptr_array_add(compiled, g_pattern_spec_new(*pattern));
    return compiled;
}

/* Every function on the stacks is looked up at each refresh of the screen. */
static const Patterns *known_patterns(void)
{
    static Patterns *all;
    if (g_once_init_enter(&all)) {
        Patterns *made = g_new(Patterns, G_N_ELEMENTS(known));
        for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
            made[i] = (Patterns){compile(known[i].functions), compile(known[i].paths)};
        g_once_init_leave(&all, made);
    }
    return all;
}

static bool matches_any(const char *text, const GPtrArray *patterns)
{
    size_t length = text ? strlen(text) : 0;
    for (guint i = 0; text && i < patterns->len; i++) {
        if (g_pattern_match(patterns->pdata[i], length, text, NULL))
            return true;
    }
    return false;
}

static const Facility *recognize(const char *function, const char *path, bool around_user_code)
{
    g_autofree char *name = function ? short_name_of(function) : NULL;
    const Patterns *patterns = known_patterns();
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if ((known[i].calls_back || !around_user_code) &&
            (matches_any(name, patterns[i].functions) || matches_any(path, patterns[i].paths)))
            return &known[i].facility;
    }
    return NULL;
}

static const Facility *recognize_around(const SourceFrame *user)
{
    const Facility *found = NULL;
    const SourceFrame *around = user ? user->caller : NULL;
    for (; around && origin_is_library_source(around); around = around->caller)
        found = recognize(around->function, around->file, true) ?: found;
    return found;
}

/* Of the library frames around or inside the user's line, the outermost is what the user called. */
static const Facility *recognize_inlined(const SourceFrame *frame, const SourceFrame *user)
{
    const Facility *found = NULL;
    for (; frame != user; frame = frame->caller) {
        if (origin_is_library_source(frame) || !user)
            found = recognize(frame->function, frame->file, false) ?: found;
    }
    return found ?: recognize_around(user);
}

bool facility_holds_callback(const Image *image, const SourceFrame *frame)
{
    return recognize_around(origin_user_frame(image, frame)) &&
           origin_is_library_source(frame_outermost(frame));
}

const Facility *facility_of_code(const Image *image, const Function *function,
                                 const SourceFrame *frame)
{
    Origin origin = origin_of_code(image, function, frame);
    if (origin != ORIGIN_USER && origin != ORIGIN_LIBRARY)
        return &by_origin[origin];
    const SourceFrame *user = origin_user_frame(image, frame);
    if (origin == ORIGIN_USER)
        return user ? recognize_inlined(frame, user) : NULL;
    return recognize(function ? function->name : NULL, image->path, false)
               ?: recognize_inlined(frame, NULL) ?: &by_origin[origin];
}

const Facility *facility_of(const InstructionCost *instruction)
{
    const FunctionCost *owner = instruction->owner;
    return facility_of_code(owner->image, owner->function, instruction->frame);
}

const Facility *facility_of_kind(FacilityKind kind)
{
    size_t i = 0;
    while (known[i].facility.kind != kind)
        i++;
    return &known[i].facility;
}
