/*
 * The code of a running HotSpot JVM, read from its code cache as samples fall there. The JVM needs
 * no flag for this and does not notice. For one thread at a time.
 */
#pragma once

#include "symbolize/module/generated_frame.h"
#include "symbolize/module/module.h"

typedef struct JvmCode JvmCode;

/* A compiled method, or one of the JVM's stubs. It came to its place between the two times. */
typedef struct {
    uint64_t address, size;
    const char *name;
    uint64_t earliest_ns, latest_ns;
} JvmArrival;

typedef void JvmListener(void *context, const JvmArrival *arrival);

/* NULL if the process may not be read, or is no JVM that we know. `library` is its libjvm. */
JvmCode *jvm_code_open(pid_t pid, Module *library, uint64_t load_bias);
void jvm_code_free(JvmCode *code);

/*
 * Finds out what ran at `address` at that time, which must be recent, and tells the listener if it
 * is new. Returns false if no code is known there. What was found outlasts the process.
 */
bool jvm_code_look(JvmCode *code, uint64_t address, uint64_t time_ns, JvmListener *listener,
                   void *context);

/* These speak of the code that was last found at the address. */

GeneratedFrame jvm_code_frame(const JvmCode *code, uint64_t address, bool in_call);

/* As it was when it was found, or NULL. */
GBytes *jvm_code_bytes(const JvmCode *code, uint64_t address, uint64_t size);
