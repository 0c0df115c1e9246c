/*
 * Turns records, in time order, into a profile's counts: follows processes, threads and mappings,
 * opens modules and unwinds stacks. It takes the profile's lock itself.
 */
#pragma once

#include "profiler/ingest/address_space.h"
#include "profiler/ingest/look.h"
#include "profiler/ingest/options.h"
#include "profiler/ingest/record.h"
#include "profiler/model/profile.h"

/* What ingest_check_limits() allows. The first three count only what exists at one time. */
#define INGEST_MAX_THREADS 500000
#define INGEST_MAX_MAPPINGS 2000000
#define INGEST_MAX_FILES 100000
#define INGEST_MAX_SITES 4000000
#define INGEST_MAX_STACK_NODES 16000000
#define INGEST_MAX_COUNTS 16000000

typedef struct Ingest Ingest;

/* Record times count from the profile's `origin_ns`. Stacks are kept if its `has_stacks` is set. */
Ingest *ingest_new(Profile *profile, const IngestOptions *options);
void ingest_free(Ingest *ingest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ingest, ingest_free)

/* Learns the present mappings and thread names of a live process. Call it once events are on. */
bool ingest_attach(Ingest *ingest, pid_t pid, GError **error);

/* For one thread at a time. Counting losses and throttling is left to the producer. */
void ingest_record(Ingest *ingest, const Record *record);

/* For the same thread, in time order with the records. */
void ingest_look(Ingest *ingest, const Look *look);

/* Fails if the records so far hold more than any real recording. Call it after each record. */
bool ingest_check_limits(Ingest *ingest, GError **error);

/* These are for the thread that calls ingest_record(), and describe the time of the last record. */
bool ingest_knows_process(Ingest *ingest, pid_t pid);
uint32_t ingest_thread(Ingest *ingest, pid_t pid, pid_t tid);
uint32_t ingest_site(Ingest *ingest, pid_t pid, uint64_t address);

/* Never NULL. It adds every mapped file to the profile, so prefer ingest_site() for one address. */
const AddressSpace *ingest_address_space(Ingest *ingest, pid_t pid);
