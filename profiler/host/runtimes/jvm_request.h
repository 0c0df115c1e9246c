/*
 * Asks JVMs whose memory we may not read to write their maps, by `jcmd PID Compiler.perfmap`. That
 * starts a thread in the JVM, so it is done only when the user says so. For one thread.
 */
#pragma once

#include "profiler/model/profile.h"

typedef struct JvmRequests JvmRequests;

/* The profile must outlive it. */
JvmRequests *jvm_requests_new(Profile *profile);

/*
 * Starts to ask each such JVM of the profile, and returns a sentence for the user. A request that
 * fails later becomes a warning of the profile. `requests` is NULL for a saved profile.
 */
const char *jvm_requests_send(JvmRequests *requests);

/* Gives up what is under way, and removes the maps that were not there before we asked. */
void jvm_requests_free(JvmRequests *requests);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JvmRequests, jvm_requests_free)
