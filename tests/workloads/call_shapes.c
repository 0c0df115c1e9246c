/*
 * Spends known CPU time under known callers: leaf() gets 3 parts from heavy() and 1 from light(),
 * and 2 parts go to a loop that is inlined at the bottom of a recursion.
 *
 * usage: call_shapes SECONDS_PER_PART [THREAD_NAME]
 */
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
#define STEPS 2000000
#define DEPTH 5

static volatile unsigned long sink;
static clock_t part, deadline;

NOINLINE void leaf(void)
{
    for (unsigned long i = 0; i < STEPS; i++)
        sink = sink * 3 + i; /* LEAF </script><!-- <img src=x onerror="document.title='run'"> */
}

__attribute__((always_inline)) static inline void inlined(void)
{
    for (unsigned long i = 0; i < STEPS; i++)
        sink = sink * 5 + i;
}

NOINLINE void heavy(void)
{
    for (deadline += 3 * part; clock() < deadline;)
        leaf();
}

NOINLINE void light(void)
{
    for (deadline += part; clock() < deadline;)
        leaf();
}

NOINLINE void recurse(int depth)
{
    if (depth > 1) {
        recurse(depth - 1);
    } else {
        for (deadline += 2 * part; clock() < deadline;)
            inlined();
    }
    sink++;
}

int main(int count, char **words)
{
    part = (clock_t)(strtod(words[1], NULL) * CLOCKS_PER_SEC);
    if (count > 2)
        prctl(PR_SET_NAME, words[2]);
    heavy();
    light();
    recurse(DEPTH);
    return 0;
}
