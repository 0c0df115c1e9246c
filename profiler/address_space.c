#include "profiler/address_space.h"

struct AddressSpace {
    GArray *mappings; /* in address order, none overlapping */
};

static Mapping *mapping_at(const AddressSpace *space, guint index)
{
    return &g_array_index(space->mappings, Mapping, index);
}

AddressSpace *address_space_new(void)
{
    AddressSpace *space = g_new(AddressSpace, 1);
    space->mappings = g_array_new(FALSE, FALSE, sizeof(Mapping));
    return space;
}

AddressSpace *address_space_copy(const AddressSpace *space)
{
    AddressSpace *copy = address_space_new();
    g_array_append_vals(copy->mappings, space->mappings->data, space->mappings->len);
    return copy;
}

void address_space_free(AddressSpace *space)
{
    if (!space)
        return;
    g_array_unref(space->mappings);
    g_free(space);
}

static guint first_ending_after(const AddressSpace *space, uint64_t address)
{
    guint low = 0, high = space->mappings->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (mapping_at(space, middle)->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void address_space_map(AddressSpace *space, const Mapping *mapping)
{
    if (mapping->start >= mapping->end)
        return;
    guint first = first_ending_after(space, mapping->start), past = first;
    while (past < space->mappings->len && mapping_at(space, past)->start < mapping->end)
        past++;

    Mapping pieces[3];
    guint count = 0;
    if (first < past && mapping_at(space, first)->start < mapping->start) {
        pieces[count] = *mapping_at(space, first);
        pieces[count++].end = mapping->start;
    }
    pieces[count++] = *mapping;
    if (first < past && mapping_at(space, past - 1)->end > mapping->end) {
        Mapping *rest = &pieces[count++];
        *rest = *mapping_at(space, past - 1);
        rest->offset += mapping->end - rest->start;
        rest->start = mapping->end;
    }
    if (first < past)
        g_array_remove_range(space->mappings, first, past - first);
    g_array_insert_vals(space->mappings, first, pieces, count);
}

const Mapping *address_space_find(const AddressSpace *space, uint64_t address)
{
    guint index = first_ending_after(space, address);
    if (index == space->mappings->len || mapping_at(space, index)->start > address)
        return NULL;
    return mapping_at(space, index);
}

Mapping *address_space_mappings(AddressSpace *space, size_t *count)
{
    *count = space->mappings->len;
    return (Mapping *)space->mappings->data;
}
