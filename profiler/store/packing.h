/*
 * Blobs. Each is one zstd frame with a checksum. Inside it, a packed array is LEB128 numbers: its
 * rows, its columns, then the values column by column, where like values sit together.
 */
#pragma once

#include "profiler/store/schema.h"

#include <zstd.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ZSTD_CCtx, ZSTD_freeCCtx)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ZSTD_DCtx, ZSTD_freeDCtx)

GBytes *pack_bytes(ZSTD_CCtx *zstd, GBytes *bytes);

/* Sorts `items` if the layout is unordered. */
GBytes *pack_array(ZSTD_CCtx *zstd, const Layout *layout, GArray *items);

typedef struct {
    ZSTD_DCtx *zstd;
    uint64_t allowance; /* bytes that may still be unpacked, so that a small file stays small */
} Unpacker;

/* Takes `bytes` from the allowance. */
bool unpacker_spend(Unpacker *unpacker, uint64_t bytes, GError **error);

GBytes *unpack_bytes(Unpacker *unpacker, const void *blob, size_t size, GError **error);
GArray *unpack_array(Unpacker *unpacker, const Layout *layout, const void *blob, size_t size,
                     GError **error);
