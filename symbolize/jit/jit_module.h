/* The kind of module that is a process's generated code. */
#pragma once

#include "symbolize/jit/jit_file.h"
#include "symbolize/jvm/jvm_code.h"
#include "symbolize/module/module.h"

/* Code in anonymous memory, named by /tmp/perf-PID.map as it grows. Copies `owner`. */
Module *module_open_jit(pid_t pid, const JitOwner *owner);

/* Tells such a module of the process's jitdump file. Only the first counts. */
void module_add_jit_dump(Module *base, const char *path);

/* Call these two before any other thread has the module. */

/* Takes `jvm` (may be NULL), which then gives the frames, and the names unless a dump does. */
void module_add_jvm(Module *base, JvmCode *jvm);

/* How to get this very process to write a map, for the warning that it has none. */
void module_set_jit_advice(Module *base, const char *advice);

/* The process whose code it is; 0 if it is a JVM that needs no map. */
pid_t module_jit_map_writer(const Module *base);
