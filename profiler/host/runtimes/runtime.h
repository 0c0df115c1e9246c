/* Knows the runtimes of languages by their files, and what each needs to name its code. */
#pragma once

#include "symbolize/module/module.h"

typedef enum {
    RUNTIME_NONE,
    RUNTIME_JVM,
    RUNTIME_NODE,
    RUNTIME_PYTHON, /* CPython 3.12 or later */
} Runtime;

/* Judged by the name of a program or library alone. */
Runtime runtime_of_path(const char *path);

/* Judged by the files that it maps. */
bool runtime_is_jvm(pid_t pid);

/*
 * The generated code of a live process. A JVM's is read from its memory. Otherwise the warning
 * about a missing map gives the command that gets one. Never changes the process.
 */
Module *runtime_open_jit(pid_t pid);

/* Says how to start this process so that stacks have Python's functions. The caller frees it. */
char *runtime_python_advice(pid_t pid);
