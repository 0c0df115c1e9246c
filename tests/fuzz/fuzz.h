/* Each fuzz_*.c is one libFuzzer target. */
#pragma once

#include "profiler/profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Builds every table of a profile, and writes one of them in every format. */
void exercise_profile(Profile *profile, size_t choice);
