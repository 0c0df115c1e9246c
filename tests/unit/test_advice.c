/* Advice and lines for the same made-up loops as the user's own code, and as someone else's. */
#include "reports/analyze.h"
#include "tests/unit/unit.h"

#include "reports/diagnose/origin.h"
#include "reports/listing/listing.h"
#include "reports/table/findings.h"
#include "tests/unit/made_up_loop.h"

#define MIB (1024.0 * 1024)
#define USER_FILE "/home/ada/app/main.cpp"
#define USER_LINE 42
#define BITS "/usr/include/c++/12/bits/"
#define RUST "/rustc/90b35a62/library/"
#define LIBC "/usr/lib/x86_64-linux-gnu/libc.so.6"

static const char *const strider[] = {
    "480307 next: add (%rdi),%rax",
    "4881c700200000 add $8192,%rdi",
    "4839fe cmp %rdi,%rsi",
    "75f1 jne next",
    "c3 ret",
    NULL,
};
static const char *const hasher[] = {
    "480fafc6 next: imul %rsi,%rax",
    "480314c7 add (%rdi,%rax,8),%rdx",
    "48ffc9 dec %rcx",
    "75f3 jne next",
    "c3 ret",
    NULL,
};
static const char *const locker[] = {
    "f048ff0500010000 next: lock incq 0x100(%rip)",
    "48ffc9 dec %rcx",
    "75f3 jne next",
    "c3 ret",
    NULL,
};
static const char *const jumper[] = {
    "eb00 next: jmp one",
    "eb00 one: jmp two",
    "e8fb0f0000 two: call .+0x1000",
    "48ffc9 dec %rcx",
    "75f2 jne next",
    "c3 ret",
    NULL,
};

static const MadeUpLoop column = {strider, .cycles = {25}, .bytes = {512 * MIB}};
static const MadeUpLoop busy = {strider, .cycles = {1}, .bytes = {1024}};
static const MadeUpLoop locked = {locker, .cycles = {20}};
static const MadeUpLoop starved = {jumper, .cycles = {6, 6, 6, 1}};

static Table *tabulate(Profile *profile, RowKind by)
{
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    return table_new(analysis, by);
}

static const Row *first_row(const Table *table)
{
    ck_assert_uint_gt(table->rows->len, 0);
    return table->rows->pdata[0];
}

static void assert_says(const Row *row, const char *phrase, bool expected)
{
    ck_assert_ptr_nonnull(row->advice);
    ck_assert_msg(!!strstr(row->advice, phrase) == expected, "\"%s\" in: %s", phrase, row->advice);
}

static const SourceFrame *user_frame(Profile *profile, uint32_t line)
{
    return profile_intern_frame(profile, &(SourceFrame){"main", USER_FILE, line, NULL});
}

/* Puts all of the loop's code at one line. */
static void set_frame(Profile *profile, const SourceFrame *frame)
{
    const Function *function = profile->functions->pdata[0];
    for (guint i = 0; i < function->spans->len; i++)
        g_array_index(function->spans, LineSpan, i).frame =
            frame ? profile_intern_frame(profile, frame) : NULL;
}

static const struct {
    const MadeUpLoop *loop;
    const char *function, *file, *phrase;
} inlined[] = {
    {&column, "_M_find_before_node", BITS "hashtable.h", "hash table"},
    {&column, "find", "/usr/lib/llvm-14/bin/../include/c++/v1/__hash_table", "hash table"},
    {&column, "find_inner", "/rust/deps/hashbrown-0.15.2/src/raw/mod.rs", "hash table"},
    {&column, "_M_lower_bound", BITS "stl_tree.h", "ordered map"},
    {&column, "std::map<int, int>::find(int const&)", BITS "stl_map.h", "use a hash table"},
    {&column, "std::map<int, int>::lower_bound(int const&)", BITS "stl_map.h", "order you use"},
    {&column, "std::set<int>::upper_bound(int const&) const", BITS "stl_set.h", "order you use"},
    {&column, "std::_Rb_tree_const_iterator<int>::operator++()", BITS "stl_tree.h",
     "order you use"},
    {&column, "alloc::collections::btree::map::BTreeMap<K,V,A>::range",
     RUST "alloc/src/collections/btree/map.rs", "order you use"},
    {&busy, "std::vector<Job>::erase(iterator)", BITS "stl_vector.h", "use a deque"},
    {&busy, "alloc::vec::Vec<T,A>::remove", RUST "alloc/src/vec/mod.rs", "use a deque"},
    {&locked, "lock", RUST "std/src/sys/sync/mutex/futex.rs", "Take the lock less often"},
    {&locked, "sync.(*Mutex).Lock", "/usr/lib/go-1.19/src/sync/mutex.go",
     "Take the lock less often"},
    {&locked, "_M_add_ref_copy", BITS "shared_ptr_base.h", "Copy the pointer less often"},
    /* The loop around thin library code is the user's to change. */
    {&column, "operator[]", BITS "stl_vector.h", "Swap the loops"},
    {&column, "lt", RUST "core/src/cmp.rs", "Swap the loops"},
    {&column, "index", "/home/ada/.cargo/registry/src/x/ndarray-0.15.6/src/lib.rs",
     "Swap the loops"},
    {&locked, "fetch_add", BITS "atomic_base.h", "If it is a count"},
};

START_TEST(inlined_library_code_is_at_the_user_s_line)
{
    g_autoptr(Profile) profile = made_up_profile(inlined[_i].loop, METHOD_REPLAY);
    set_frame(profile, &(SourceFrame){inlined[_i].function, inlined[_i].file, 780,
                                      user_frame(profile, USER_LINE)});
    g_autoptr(Table) table = tabulate(profile, BY_LOOP);
    const Row *row = first_row(table);
    ck_assert_str_eq(row->file, USER_FILE);
    ck_assert_uint_eq(row->line, USER_LINE);
    ck_assert_str_eq(row->frame->function, inlined[_i].function);
    assert_says(row, "main.cpp:42", true);
    assert_says(row, ":780", false);
    assert_says(row, inlined[_i].phrase, true);
    if (g_str_equal(inlined[_i].phrase, "order you use"))
        assert_says(row, "hash", false);
    assert_says(row, "Swap", g_str_has_prefix(inlined[_i].phrase, "Swap"));

    g_autoptr(Listing) listing = listing_new(table->analysis, row->owner, LISTING_SOURCE);
    ck_assert_uint_eq(listing_at(listing, listing->hottest)->line, USER_LINE);
    ck_assert_uint_eq(listing_find(listing, listing_frame_for(row, BY_LOOP), 0), listing->hottest);
}
END_TEST

static const struct {
    const MadeUpLoop *loop;
    ImageKind kind;
    const char *module, *function, *verdict, *phrase;
} foreign[] = {
    {&starved, IMAGE_FILE, "/lib64/libm.so.6", "pow", "frontend", "small whole power as a product"},
    {&locked, IMAGE_FILE, LIBC, "pthread_mutex_lock", "atomic", "Take the lock less often"},
    {&column, IMAGE_FILE, LIBC, "_int_malloc", "allocation", "Allocate less often"},
    {&busy, IMAGE_FILE, "/home/ada/app/app", "std::__introsort_loop<Big*, long>(Big*, Big*, long)",
     "efficient", "sort small keys"},
    {&column, IMAGE_FILE, "/usr/lib/libz.so.1", "longest_match", "memory-latency",
     "the data that it gets"},
    {&starved, IMAGE_FILE, "/usr/bin/python3.11", "_PyEval_EvalFrameDefault", "frontend",
     "that language's profiler"},
    {&starved, IMAGE_JIT, "[jit]", "JS:*walk", "frontend", "its source"},
    {&locked, IMAGE_KERNEL, "[kernel]", "_raw_spin_lock", "atomic", "system calls"},
    {&starved, IMAGE_FILE, "/home/ada/app/app", "__solver_MOD_relax", "frontend", "profile-guided"},
};

static Profile *foreign_profile(size_t index)
{
    Profile *profile = made_up_profile(foreign[index].loop, METHOD_COUNTERS);
    Function *function = profile->functions->pdata[0];
    function->name = profile_intern(profile, foreign[index].function);
    function->image->path = profile_intern(profile, foreign[index].module);
    function->image->kind = foreign[index].kind;
    set_frame(profile, NULL);
    return profile;
}

START_TEST(advice_for_code_of_others_is_for_its_user)
{
    g_autoptr(Profile) profile = foreign_profile(_i);
    g_autoptr(Table) table = tabulate(profile, BY_FUNCTION);
    ck_assert_pstr_eq(first_row(table)->verdict, foreign[_i].verdict);
    assert_says(first_row(table), foreign[_i].phrase, true);
    assert_says(first_row(table), "profile-guided",
                g_str_equal(foreign[_i].phrase, "profile-guided"));
}
END_TEST

/* A function of the user's program, whose one instruction is at `frame`. Returns that site. */
static uint32_t add_code(Profile *profile, const char *name, const SourceFrame *frame)
{
    Image *image =
        profile_add_image(profile, IMAGE_FILE, ARCH_X86_64, "/home/ada/app/app", NULL, NULL);
    Function *function = profile_add_function(profile, image, &(Symbol){(char *)name, 0, 0, 1});
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(LineSpan));
    g_array_append_vals(spans, &(LineSpan){0, profile_intern_frame(profile, frame)}, 1);
    function_set_spans(function, spans);
    uint32_t site = profile_site(profile, image, 0);
    profile_site_at(profile, site)->function = function;
    return site;
}

/* Line 7 makes the most calls by one way, but line 42 by two ways together. */
START_TEST(a_library_s_function_names_the_line_that_calls_it_most)
{
    g_autoptr(Profile) profile = foreign_profile(1);
    uint32_t often = add_code(profile, "main", user_frame(profile, USER_LINE));
    uint32_t seldom = add_code(profile, "main", user_frame(profile, 7));
    uint32_t wrapper = add_code(profile, "std::mutex::lock()",
                                &(SourceFrame){"lock", BITS "std_mutex.h", 100, NULL});
    uint32_t stacks[] = {
        profile_stack(profile, STACK_ROOT, seldom),
        profile_stack(profile, STACK_ROOT, often),
        profile_stack(profile, profile_stack(profile, STACK_CUT, often), wrapper),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++)
        profile_add_count(
            profile, 0,
            &(Count){
                .stack = stacks[i], .exact = true, .samples = 10, .weight = i ? 2000000 : 3000000});
    g_autoptr(Table) table = tabulate(profile, BY_FUNCTION);
    assert_says(first_row(table), "called most from main.cpp:42", true);
}
END_TEST

static const struct {
    const char *function, *file; /* that the user's lambda at line 7 is inlined into */
    const char *phrase;
} wrappers[] = {
    {"std::thread::_State_impl<F>::_M_run()", BITS "std_thread.h", "from main.cpp:7"},
    {"std::_Function_handler<void (), F>::_M_invoke()", BITS "std_function.h", "from main.cpp:7"},
    {"std::__introsort_loop<int*>()", BITS "stl_algo.h", "from main.cpp:42"},
};

START_TEST(a_lambda_keeps_its_calls_unless_it_works_for_a_facility)
{
    g_autoptr(Profile) profile = foreign_profile(1);
    SourceFrame wrapper = {wrappers[_i].function, wrappers[_i].file, 210, NULL};
    SourceFrame lambda = {"operator()", USER_FILE, 7, profile_intern_frame(profile, &wrapper)};
    SourceFrame lock = {"lock", BITS "std_mutex.h", 100, profile_intern_frame(profile, &lambda)};
    uint32_t stack = profile_stack(profile, STACK_ROOT,
                                   add_code(profile, "main", user_frame(profile, USER_LINE)));
    stack = profile_stack(profile, stack, add_code(profile, wrapper.function, &lock));
    profile_add_count(profile, 0,
                      &(Count){.stack = stack, .exact = true, .samples = 10, .weight = 3000000});
    g_autoptr(Table) table = tabulate(profile, BY_FUNCTION);
    assert_says(first_row(table), wrappers[_i].phrase, true);
}
END_TEST

static const char *const poller[] = {
    "48ffc0 next: inc %rax", "803f00 cmpb $0x0,(%rdi)", "74f8 je next", "c3 ret", NULL,
};
static const char *const pauser[] = {
    "f390 next: pause", "48ffc9 dec %rcx", "75f9 jne next", "c3 ret", NULL,
};
static const char *const scanner[] = {
    "48ffc7 next: inc %rdi", "803f00 cmpb $0x0,(%rdi)", "74f8 je next", "c3 ret", NULL,
};
static const char *const summer[] = {
    "4801f0 next: add %rsi,%rax", "803f00 cmpb $0x0,(%rdi)", "74f8 je next", "c3 ret", NULL,
};
static const char *const reader[] = {
    "8b07 next: mov (%rdi),%eax", "48ffc9 dec %rcx", "75f9 jne next", "c3 ret", NULL,
};
static const char *const copier[] = {
    "f348a5 next: rep movsq", "48ffca dec %rdx", "75f8 jne next", "c3 ret", NULL,
};

static const struct {
    const char *const *code;
    const char *verdict; /* NULL for neither of the two */
} waits[] = {
    {poller, "spin-wait"}, {pauser, "spin-wait"}, {copier, "copying"},
    {scanner, NULL},       {summer, NULL},        {reader, NULL},
};

START_TEST(spinning_and_copying_are_told_from_the_code)
{
    MadeUpLoop loop = {waits[_i].code, .cycles = {1, 0.2}};
    g_autoptr(Profile) profile = made_up_profile(&loop, METHOD_REPLAY);
    g_autoptr(Table) table = tabulate(profile, BY_LOOP);
    const char *verdict = first_row(table)->verdict;
    bool is_either = g_strcmp0(verdict, "spin-wait") == 0 || g_strcmp0(verdict, "copying") == 0;
    ck_assert_pstr_eq(is_either ? verdict : NULL, waits[_i].verdict);
}
END_TEST

START_TEST(a_stride_asks_for_other_loops_only_in_a_walk_down_columns)
{
    static const char *const phrases[] = {"Swap the loops", "keep that field", "prefetch"};
    MadeUpLoop hashed = {hasher, .cycles = {0, 25}, .bytes = {0, 512 * MIB}};
    g_autoptr(Profile) profile = made_up_profile(_i == 2 ? &hashed : &column, METHOD_REPLAY);
    g_autoptr(GList) accesses = g_hash_table_get_values(profile->accesses);
    Access *access = accesses->data;
    access->traced = (TracedAccess){.executions = 1000, .stride = 8192, .stride_hits = 999};
    for (size_t i = 0; _i == 1 && i < access->sampled.count; i++)
        access->sampled.addresses[i].address -= access->sampled.addresses[i].address % 8192;
    g_autoptr(Table) table = tabulate(profile, BY_LOOP);
    assert_says(first_row(table), phrases[_i], true);
}
END_TEST

START_TEST(unnamed_code_is_never_efficient_and_is_not_passed_over)
{
    g_autoptr(Profile) profile = made_up_profile(&busy, METHOD_COUNTERS);
    uint32_t site = profile_site(profile, profile->images->pdata[0], 0x999000);
    for (uint16_t event = 0; event < 2; event++) /* twice the loop's cycles, and its IPC of 4 */
        profile_add_count(profile, 0,
                          &(Count){.site = site,
                                   .event = event,
                                   .exact = true,
                                   .samples = 2000,
                                   .weight = 2 * profile_event_at(profile, event)->total});
    g_autoptr(Table) table = tabulate(profile, BY_FUNCTION);
    ck_assert_ptr_null(first_row(table)->function);
    ck_assert_double_eq_tol(first_row(table)->values[METRIC_IPC], 4, 0.1);
    ck_assert_ptr_null(first_row(table)->verdict);

    g_autoptr(GArray) findings = findings_new(table->analysis);
    ck_assert_uint_eq(findings->len, 2);
    ck_assert_str_eq(g_array_index(findings, Finding, 0).name, "[unknown]");
    ck_assert_str_eq(g_array_index(findings, Finding, 1).verdict, "efficient");
}
END_TEST

static const struct {
    SourceFrame frame;
    bool is_library;
} sources[] = {
    {{"f", "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/vector", 1, NULL},
     true},
    {{"f", "/opt/clang/lib/clang/17/include/emmintrin.h", 1, NULL}, true},
    {{"sort.insertionSort", "/opt/go1.22/src/sort/zsortinterface.go", 1, NULL}, true},
    {{"math/rand.Intn", "math/rand/rand.go", 1, NULL}, true},
    {{"example.org/lru.Get", "/home/ada/go/pkg/mod/example.org/lru@v1.0.0/lru.go", 1, NULL}, true},
    {{"main.run", "/home/ada/go/src/sort/main.go", 1, NULL}, false},
    {{"example.org/app/internal/db.Get", "/home/ada/src/internal/db/db.go", 1, NULL}, false},
    {{"f", "/home/ada/app/include/hashtable.h", 1, NULL}, false},
    {{"f", "/usr/src/app/main.c", 1, NULL}, false},
    {{"f", "src/main.rs", 1, NULL}, false},
};

START_TEST(a_library_s_source_is_told_from_the_user_s)
{
    ck_assert_int_eq(origin_is_library_source(&sources[_i].frame), sources[_i].is_library);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, spinning_and_copying_are_told_from_the_code, 0, G_N_ELEMENTS(waits));
    tcase_add_loop_test(tests, inlined_library_code_is_at_the_user_s_line, 0,
                        G_N_ELEMENTS(inlined));
    tcase_add_loop_test(tests, advice_for_code_of_others_is_for_its_user, 0, G_N_ELEMENTS(foreign));
    tcase_add_loop_test(tests, a_lambda_keeps_its_calls_unless_it_works_for_a_facility, 0,
                        G_N_ELEMENTS(wrappers));
    tcase_add_test(tests, a_library_s_function_names_the_line_that_calls_it_most);
    tcase_add_loop_test(tests, a_stride_asks_for_other_loops_only_in_a_walk_down_columns, 0, 3);
    tcase_add_test(tests, unnamed_code_is_never_efficient_and_is_not_passed_over);
    tcase_add_loop_test(tests, a_library_s_source_is_told_from_the_user_s, 0,
                        G_N_ELEMENTS(sources));
}
