/*
 * What executable mappings lead to. A file enters the profile, as one Image however often it is
 * mapped, only when something needs it; the others are forgotten once nothing maps them.
 */
#pragma once

#include "profiler/ingest/address_space.h"
#include "profiler/ingest/options.h"
#include "profiler/ingest/record.h"
#include "profiler/ingest/tasks.h"
#include "profiler/model/profile.h"

/* Each open module takes a memory mapping, and the kernel allows a process 65,530 of those. */
#define CODE_FILES_MAX_IMAGES 20000

#define KERNEL_IMAGE_PATH "[kernel.kallsyms]"

typedef struct CodeFiles CodeFiles;
typedef struct CodeFile CodeFile;

/* Takes the profile's lock itself, and never while it opens a file. */
CodeFiles *code_files_new(Profile *profile, Tasks *tasks, const IngestOptions *options);
void code_files_free(CodeFiles *files);

/*
 * The mapping, without its image, for a record of `process` (NULL for the kernel). Add it to an
 * address space before the next call. A live file is opened now, while it can still be reached.
 */
Mapping code_files_map(CodeFiles *files, Process *process, pid_t tid, const MmapRecord *mmap);

/* Whether it stands for anonymous memory. */
bool code_files_is_generated(const CodeFile *file);

/* Whether it is the first file that some process has mapped, which is its executable. */
bool code_files_is_program(const CodeFile *file);

size_t code_files_count(const CodeFiles *files);

/* Stands for addresses that no mapping holds: the whole kernel, or else unknown code. */
CodeFile *code_files_unmapped(CodeFiles *files, bool kernel);

Image *code_files_image(CodeFiles *files, CodeFile *file);

/* Says why the file's code has no names, or doubtful ones, or how to get better ones. */
void code_files_note_sample(CodeFiles *files, const Process *process, CodeFile *file);
