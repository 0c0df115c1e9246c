/* Gives distinct keys the numbers 1, 2, 3..., for formats that name a thing once. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

static inline GHashTable *numbering_new(void)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
}

/* Sets `number`, and returns whether the key is new. */
static inline bool numbering_add(GHashTable *numbering, const void *key, size_t size,
                                 uint32_t *number)
{
    g_autoptr(GBytes) sought = g_bytes_new_static(key, size);
    *number = GPOINTER_TO_UINT(g_hash_table_lookup(numbering, sought));
    if (*number)
        return false;
    *number = g_hash_table_size(numbering) + 1;
    g_hash_table_insert(numbering, g_bytes_new(key, size), GUINT_TO_POINTER(*number));
    return true;
}
