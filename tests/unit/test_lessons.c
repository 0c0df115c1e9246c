/* What `ipcprof demo` says of a pair of programs follows from their figures. */
#include "cli/lessons.h"
#include "tests/unit/unit.h"

#include <math.h>

#define NO_CONTRAST "This run did not show the usual contrast."

typedef struct {
    double work, ips, ready;
} Side;

static const struct {
    const char *lesson;
    Side sides[2];
    const char *said;
} cases[] = {
    {"accumulators",
     {{1, 2, 0}, {4, 6, 0}},
     "4.00 times the work per second, at 3.00 times the IPS. With"},
    {"accumulators", {{1, 2, 0}, {1.1, 2.2, 0}}, NO_CONTRAST},
    {"accumulators",
     {{1, 2, 0}, {4, NAN, 0}},
     "work per second. Instructions could not be counted"},
    {"simd", {{1, 4, 0}, {5, 3, 0}}, "0.75 times the IPS. The faster one has the lower IPS"},
    {"simd", {{1, 4, 0}, {5, 5, 0}}, NO_CONTRAST},
    {"memory",
     {{50, 25, 0}, {1, 1, 0}},
     "1/50.0 of the work per second, at 1/25.0 of the IPS. The code"},
    {"spin", {{1, 2, 0}, {0, 8, 0}}, "no work at all, at 4.00 times the IPS. The top IPS belongs"},
    {"spin", {{1, 2, 0}, {0, 1.5, 0}}, NO_CONTRAST},
    {"sleep", {{10, 2, 0}, {1, 2, 0}}, "IPS and CPI count CPU time only"},
    {"sleep", {{10, 20, 0}, {1, 2, 0}}, NO_CONTRAST},
    {"neighbour", {{2, 4, 0}, {1, 2, 0.5}}, "0.50 times the IPS. Its CPI is the same"},
    {"neighbour", {{2, 4, 0}, {1, 2, 0}}, NO_CONTRAST},
};

START_TEST(the_sentence_follows_the_figures)
{
    const Lesson *lesson = lessons;
    while (!g_str_equal(lesson->name, cases[_i].lesson))
        lesson++;
    Outcome outcomes[2];
    for (size_t i = 0; i < G_N_ELEMENTS(outcomes); i++) {
        const Side *side = &cases[_i].sides[i];
        outcomes[i] = (Outcome){.work_per_second = side->work, .work_per_cpu_second = side->work};
        outcomes[i].figures.values[METRIC_IPS] = side->ips;
        outcomes[i].figures.values[METRIC_CPI] = (1 - side->ready) / side->ips;
        outcomes[i].ready_share = side->ready;
    }
    g_autofree char *text = lesson_tell(lesson, outcomes);
    ck_assert_msg(strstr(text, cases[_i].said), "%s", text);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_sentence_follows_the_figures, 0, G_N_ELEMENTS(cases));
}
