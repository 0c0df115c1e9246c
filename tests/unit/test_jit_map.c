/* Names from the map files of JIT compilers. */
#include "tests/unit/binaries.h"

#include "profiler/host/process/live_modules.h"
#include "profiler/ingest/resolve.h"
#include "symbolize/jit/jit_map.h"
#include "symbolize/module_open.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void assert_jit_name_at(JitMap *map, uint64_t address, uint64_t time_ns, const char *name)
{
    Symbol symbol = {0};
    uint64_t offset = jit_map_offset_at(map, address, time_ns);
    if (jit_map_find(map, offset, &symbol))
        ck_assert_uint_eq(symbol.address + (offset - symbol.offset), address);
    ck_assert_pstr_eq(symbol.name, name);
    g_free(symbol.name);
}

static void assert_jit_name(JitMap *map, uint64_t address, const char *name)
{
    assert_jit_name_at(map, address, 0, name);
}

static void feed(JitMap *map, const char *text, uint64_t earliest_ns, uint64_t latest_ns)
{
    jit_map_feed(map, text, strlen(text), (WriteTime){earliest_ns, latest_ns});
}

START_TEST(a_reused_address_is_named_by_the_time_of_the_sample)
{
    g_autoptr(JitMap) map = jit_map_new();
    feed(map, "1000 100 first\n", 10, 20);
    feed(map, "1080 100 second\n", 30, 40);
    feed(map, "1080 100 second\n1000 10 third\n", 50, 60);
    static const struct {
        uint64_t address, time_ns;
        const char *name;
    } samples[] = {
        {0x1090, 5, "first"},   {0x1090, 29, "first"},  {0x1090, 35, "first or second"},
        {0x1090, 40, "second"}, {0x1090, 55, "second"}, {0x1170, 5, "second"},
        {0x1008, 25, "first"},  {0x1008, 45, NULL},     {0x1008, 60, "third"},
        {0x1020, 25, "first"},  {0x1020, 70, NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++)
        assert_jit_name_at(map, samples[i].address, samples[i].time_ns, samples[i].name);

    uint64_t address;
    ck_assert(!jit_map_present_address(map, jit_map_offset_at(map, 0x1090, 25), &address));
    ck_assert(!jit_map_present_address(map, jit_map_offset_at(map, 0x1090, 35), &address));
    ck_assert(jit_map_present_address(map, jit_map_offset_at(map, 0x1090, 45), &address));
    ck_assert_uint_eq(address, 0x1090);
}
END_TEST

START_TEST(without_times_a_reused_address_lists_its_functions)
{
    g_autoptr(JitMap) map = jit_map_new();
    feed(map, "10 8 a\n10 8 b\n10 8 a\n20 8 c\n20 9 c\n30 8 d\n30 8 e\n30 8 f\n30 8 g\n", 0,
         UINT64_MAX);
    assert_jit_name(map, 0x10, "b or a");
    assert_jit_name(map, 0x20, "c");
    assert_jit_name(map, 0x30, "e or f or g or another");
}
END_TEST

START_TEST(a_jit_map_may_arrive_in_any_pieces)
{
    g_autofree char *endless = g_strnfill(JIT_MAP_MAX_LINE_BYTES, 'x');
    g_autofree char *text =
        g_strconcat("1000 100 old\n1100 10 also old\n0x2000 0x10 JS:*f a.js:1\r\n"
                    "junk\n3000 0 empty\nffffffffffffffff 10 wraps\n4000 10 ",
                    endless, "\n10f0 18 new\n5000 10 unfini", NULL);
    g_autoptr(JitMap) map = jit_map_new();
    size_t piece = _i ? 1 : strlen(text);
    for (size_t i = 0; i < strlen(text); i += piece)
        jit_map_feed(map, text + i, piece, (WriteTime){0});
    assert_jit_name(map, 0x200f, "JS:*f a.js:1");
    assert_jit_name(map, 0x1100, "new");
    static const uint64_t unnamed[] = {0x1000, 0x110f, 0x2010, 0x3000, 0x4000, 0x5000, UINT64_MAX};
    for (size_t i = 0; i < G_N_ELEMENTS(unnamed); i++)
        assert_jit_name(map, unnamed[i], NULL);
    feed(map, "shed\n", 0, 0);
    assert_jit_name(map, 0x5000, "unfinished");
}
END_TEST

START_TEST(a_jit_map_may_be_saved_by_an_editor)
{
    const char *text = "\xef\xbb\xbf"
                       "1000 10 first\r\n\r\n    2000\t10\tpadded \r\n3A00 10 last";
    g_autoptr(JitMap) map = jit_map_new();
    feed(map, text, 0, 0);
    jit_map_accept_last_line(map);
    assert_jit_name(map, 0x1000, "first");
    assert_jit_name(map, 0x2000, "padded");
    assert_jit_name(map, 0x3a0f, "last");
    feed(map, " but one\n", 0, 0);
    assert_jit_name(map, 0x3a0f, "last but one");
}
END_TEST

/* As Java's, which is written when the process exits. */
START_TEST(a_late_jit_map_gives_names_and_ends_the_warning)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", getpid());
    unlink(path);
    g_autoptr(Profile) profile = profile_new();
    profile_event_at(profile, profile_add_event(profile, "clock", ROLE_TIME, 0))->samples = 2;
    Image *image =
        profile_add_image(profile, IMAGE_JIT, ARCH_HOST, path, NULL, live_open_jit(getpid()));
    Site *site = profile_site_at(profile, profile_site(profile, image, 0x1008));
    site->samples = 2;
    resolve_names(profile);
    ck_assert_ptr_null(site->function);
    ck_assert_uint_eq(profile->warnings->len, 1);

    ck_assert(g_file_set_contents_full(path, "1000 10 late\n", -1, 0, 0600, NULL));
    resolve_names(profile);
    unlink(path);
    ck_assert_ptr_nonnull(site->function);
    ck_assert_str_eq(site->function->name, "late");
    ck_assert_uint_eq(profile->warnings->len, 0);
}
END_TEST

START_TEST(a_jit_map_is_not_held_between_looks)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", getpid());
    ck_assert(g_file_set_contents_full(path, "1000 10 early\n", -1, 0, 0600, NULL));
    g_autoptr(Module) module = live_open_jit(getpid());
    assert_function_at(module, 0x1008, "early");
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND);
    unlink(path);
    ck_assert_int_eq(fcntl(fd, F_SETLEASE, F_WRLCK), 0);
    assert_function_at(module, 0x1008, "early");
}
END_TEST

START_TEST(a_jit_map_may_be_rewritten_with_more_lines)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", getpid());
    ck_assert(g_file_set_contents_full(path, "2000 10 kept\n", -1, 0, 0600, NULL));
    g_autoptr(Module) module = live_open_jit(getpid());
    assert_function_at(module, 0x2008, "kept");
    ck_assert(g_file_set_contents_full(path, "1000 10 new\n2000 10 kept\n", -1, 0, 0600, NULL));
    assert_function_at(module, 0x1008, "new");
    unlink(path);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_folder_enter, scratch_folder_leave);
    tcase_add_test(tests, a_reused_address_is_named_by_the_time_of_the_sample);
    tcase_add_test(tests, without_times_a_reused_address_lists_its_functions);
    tcase_add_loop_test(tests, a_jit_map_may_arrive_in_any_pieces, 0, 2);
    tcase_add_test(tests, a_jit_map_may_be_saved_by_an_editor);
    tcase_add_test(tests, a_jit_map_may_be_rewritten_with_more_lines);
    tcase_add_test(tests, a_late_jit_map_gives_names_and_ends_the_warning);
    tcase_add_test(tests, a_jit_map_is_not_held_between_looks);
}
