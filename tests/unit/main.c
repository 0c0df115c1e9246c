#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>

/* Only there to end a hang: no test may depend on how fast the machine is. */
#define TIMEOUT_SECONDS 120

int main(void)
{
    g_setenv("DEBUGINFOD_URLS", "", TRUE);
    TCase *tests = tcase_create("unit");
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    add_tests(tests);

    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
