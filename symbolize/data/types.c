#include "symbolize/data/type_names.h"
#include "symbolize/data/type_table.h"

#define STRING_BLOCK_BYTES 16384
#define POINTER_BYTES 8
#define MAX_SCALAR_ALIGNMENT 16

static void type_free(gpointer data)
{
    Type *type = data;
    g_clear_pointer(&type->members, g_array_unref);
    g_clear_pointer(&type->parts, g_array_unref);
    g_free((DataField *)type->shown.fields);
    g_free(type);
}

TypeTable *type_table_new(Dwarf *dwarf)
{
    TypeTable *table = g_new(TypeTable, 1);
    *table = (TypeTable){.index = entry_index_new(dwarf),
                         .strings = g_string_chunk_new(STRING_BLOCK_BYTES),
                         .all = g_ptr_array_new_with_free_func(type_free),
                         .by_entry = g_hash_table_new(NULL, NULL)};
    return table;
}

void type_table_free(TypeTable *table)
{
    entry_index_free(table->index);
    g_string_chunk_free(table->strings);
    g_ptr_array_unref(table->all);
    g_hash_table_unref(table->by_entry);
    g_free(table);
}

EntryIndex *type_table_index(TypeTable *table)
{
    return table->index;
}

const char *type_table_intern(TypeTable *table, const char *text)
{
    return text ? g_string_chunk_insert_const(table->strings, text) : NULL;
}

const char *type_table_join(TypeTable *table, const char *first, const char *between,
                            const char *second)
{
    if (!*first || !*second)
        return type_table_intern(table, *first ? first : second);
    g_autofree char *joined = g_strconcat(first, between, second, NULL);
    return type_table_intern(table, joined);
}

Type *type_new(TypeTable *table, TypeKind kind, const char *name, uint64_t size)
{
    Type *type = g_new0(Type, 1);
    type->kind = kind;
    type->shown.name = type_table_intern(table, name);
    type->shown.size = size <= TYPE_MAX_BYTES ? size : 0;
    type->alignment = CLAMP(size & -size, 1, MAX_SCALAR_ALIGNMENT);
    g_ptr_array_add(table->all, type);
    return type;
}

Type *type_new_pointer(TypeTable *table, const char *name, Type *target, Extent extent)
{
    Type *pointer = type_new(table, TYPE_POINTER, name, POINTER_BYTES);
    pointer->inner = target;
    pointer->extent = extent;
    return pointer;
}

static Type *read_pointer(TypeTable *table, Dwarf_Die *entry, const char *name, Language language)
{
    bool is_reference = dwarf_tag(entry) != DW_TAG_pointer_type || *name == '&';
    Type *pointer = type_new_pointer(table, name, NULL, is_reference ? EXTENT_ONE : EXTENT_OPEN);
    pointer->language = language;
    if (!entry_reference(entry, DW_AT_type, &pointer->unread))
        pointer->unread = (Dwarf_Die){0};
    return pointer;
}

static Type *read_array(TypeTable *table, Dwarf_Die *entry, const char *name, Language language)
{
    Type *element = type_of(table, entry, language);
    if (!element || !element->shown.size)
        return NULL;
    uint64_t size = element->shown.size;
    unsigned rank = 0;
    FOR_EACH_CHILD (child, entry) {
        rank++;
        if (!g_uint64_checked_mul(&size, size, subrange_length(&child, language)))
            size = 0;
    }
    if (dwarf_hasattr(entry, DW_AT_data_location))
        return record_new_descriptor(table, name, element, rank);
    Type *array = type_new(table, TYPE_ARRAY, name, rank ? size : 0);
    array->inner = element->kind == TYPE_ARRAY ? element->inner : element;
    array->alignment = element->alignment;
    return array;
}

/* NULL unless one of the typedefs on the way from `entry` to `bare` hides the fields. */
static Type *read_opaque(TypeTable *table, Dwarf_Die entry, Dwarf_Die *bare)
{
    while (entry.addr != bare->addr) {
        const char *name = entry_string(&entry, DW_AT_name);
        if (name && library_hides_type(name)) {
            Type *type = type_new(table, TYPE_SCALAR, name, entry_number(bare, DW_AT_byte_size, 0));
            type->alignment = MIN(type->alignment, POINTER_BYTES);
            return type;
        }
        if (!entry_reference(&entry, DW_AT_type, &entry))
            break;
    }
    return NULL;
}

static Type *read_new(TypeTable *table, Dwarf_Die *entry, Language language)
{
    Dwarf_Die bare = *entry;
    if (!entry_peel(&bare))
        return NULL;
    int tag = dwarf_tag(&bare);
    bool is_record =
        tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
    Type *opaque = is_record ? read_opaque(table, *entry, &bare) : NULL;
    if (opaque)
        return opaque;
    if (is_record && bare.addr != entry->addr && dwarf_hasattr(&bare, DW_AT_name))
        return type_read(table, &bare, language);
    g_autofree char *name = type_spell(table->index, entry, language);
    switch (tag) {
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return read_pointer(table, &bare, name, language);
    case DW_TAG_array_type:
        return read_array(table, &bare, name, language);
    default:
        return is_record
                   ? record_read(table, &bare, name, language)
                   : type_new(table, TYPE_SCALAR, name, entry_number(&bare, DW_AT_byte_size, 0));
    }
}

Type *type_read(TypeTable *table, Dwarf_Die *entry, Language language)
{
    gpointer known = NULL;
    if (g_hash_table_lookup_extended(table->by_entry, entry->addr, NULL, &known) ||
        table->depth > ENTRY_MAX_DEPTH)
        return known;
    g_hash_table_insert(table->by_entry, entry->addr, NULL);
    table->depth++;
    Type *type = read_new(table, entry, language);
    table->depth--;
    g_hash_table_insert(table->by_entry, entry->addr, type);
    return type;
}

Type *type_of(TypeTable *table, Dwarf_Die *variable, Language language)
{
    Dwarf_Die entry;
    return entry_reference(variable, DW_AT_type, &entry) ? type_read(table, &entry, language)
                                                         : NULL;
}

Type *type_target(TypeTable *table, Type *pointer)
{
    if (pointer->kind != TYPE_POINTER)
        return NULL;
    Dwarf_Die entry = pointer->unread;
    pointer->unread.addr = NULL;
    if (entry.addr && pointer->node)
        pointer->inner = record_new_node(table, pointer->node, &entry, pointer->caches_hash);
    else if (entry.addr)
        pointer->inner = type_read(table, &entry, pointer->language);
    Type *target = pointer->inner;
    return target && (target->shown.size || target->kind == TYPE_ARRAY) ? target : NULL;
}

/* Numbers of one size count as one type, since casts and typedefs mix them freely. */
bool type_equal(const Type *a, const Type *b)
{
    if (a->kind != b->kind || a->shown.size != b->shown.size)
        return false;
    return a->kind == TYPE_SCALAR ||
           (a->shown.name == b->shown.name && a->shown.field_count == b->shown.field_count);
}

bool type_contains(const Type *outer, uint64_t offset, const Type *inner)
{
    if (offset == 0 && type_equal(outer, inner))
        return true;
    if (outer->kind == TYPE_ARRAY)
        return type_contains(outer->inner, offset % outer->inner->shown.size, inner);
    /* The first part that fits is the only one, but for a union's, which are not kept. */
    for (guint i = 0; outer->parts && i < outer->parts->len; i++) {
        const Part *part = &g_array_index(outer->parts, Part, i);
        uint64_t size = part->type->shown.size;
        bool runs_on = outer->open_ended && i == outer->parts->len - 1;
        if (offset >= part->offset && (offset - part->offset < size || runs_on))
            return type_contains(part->type, offset - part->offset, inner);
    }
    return false;
}

const Member *type_member_at(const Type *record, uint64_t offset)
{
    uint32_t index = data_type_field_at(&record->shown, offset);
    return index < record->shown.field_count ? &g_array_index(record->members, Member, index)
                                             : NULL;
}
