/* Takes structures and classes apart into a flat list of fields. */
#include "symbolize/data/type_names.h"
#include "symbolize/data/type_table.h"

#include <string.h>

/* A larger member stays one field, so that a layout can be read: eight cache lines. */
#define MAX_FLATTENED_BYTES 512
#define MAX_MEMBERS 4096
/* A union's name is cut short from here on. */
#define MAX_SHARED_NAME_BYTES 40
#define WORD_BYTES 8
/* gfortran's descriptor: the data, an offset, a type and a span, then three words a dimension. */
#define DESCRIPTOR_BYTES 40
#define DIMENSION_BYTES 24

static Member *member_at(const Type *record, guint index)
{
    return &g_array_index(record->members, Member, index);
}

static Type *record_new(TypeTable *table, const char *name, uint64_t size)
{
    Type *record = type_new(table, TYPE_RECORD, name, size);
    record->alignment = 1;
    record->members = g_array_new(FALSE, FALSE, sizeof(Member));
    record->parts = g_array_new(FALSE, FALSE, sizeof(Part));
    return record;
}

/* Adds `whole`, or its fields under its name. A base class has no name. */
static void add_member(TypeTable *table, Type *record, const Member *whole)
{
    const Type *type = whole->type;
    if (whole->offset > TYPE_MAX_BYTES || record->members->len >= MAX_MEMBERS ||
        (type->kind == TYPE_RECORD && type->members->len == 0))
        return;
    record->alignment = MAX(record->alignment, type->alignment);
    g_array_append_val(record->parts, ((Part){whole->offset, type}));
    if (type->kind != TYPE_RECORD || (*whole->name && whole->size > MAX_FLATTENED_BYTES)) {
        g_array_append_vals(record->members, whole, 1);
        return;
    }
    for (guint i = 0; i < type->members->len; i++) {
        Member member = *member_at(type, i);
        member.name = type_table_join(table, whole->name, ".", member.name);
        member.holder = type_table_join(table, whole->holder, ".", member.holder);
        member.offset += whole->offset;
        g_array_append_val(record->members, member);
    }
}

static gint compare_offsets(gconstpointer left, gconstpointer right)
{
    uint64_t a = ((const Member *)left)->offset, b = ((const Member *)right)->offset;
    return (a > b) - (a < b);
}

/* Code does not say which member of a union, or which of the bit fields of a byte, it means. */
static void merge_into(TypeTable *table, Member *first, const Member *second)
{
    if (!g_str_has_suffix(first->name, "|..."))
        first->name =
            type_table_join(table, first->name, "|",
                            strlen(first->name) < MAX_SHARED_NAME_BYTES ? second->name : "...");
    first->size = MAX(first->size, second->offset + second->size - first->offset);
    bool alike =
        first->offset == second->offset && first->type->shown.name == second->type->shown.name;
    if (!alike)
        first->type = type_new(table, TYPE_SCALAR, "union", first->size);
    first->holder = first->name;
}

static void merge_overlaps(TypeTable *table, Type *record)
{
    g_array_sort(record->members, compare_offsets);
    guint kept = 0;
    for (guint i = 0; i < record->members->len; i++) {
        Member member = *member_at(record, i), *last = kept ? member_at(record, kept - 1) : NULL;
        /* A class that is only declared fills the room that it has. */
        bool is_last = i + 1 == record->members->len;
        uint64_t next = is_last ? record->shown.size : member_at(record, i + 1)->offset;
        if (!member.size && !(is_last && member.type->kind == TYPE_ARRAY)) {
            if (next <= member.offset)
                continue;
            member.size = next - member.offset;
        }
        if (last && member.offset < last->offset + last->size)
            merge_into(table, last, &member);
        else
            *member_at(record, kept++) = member;
    }
    g_array_set_size(record->members, kept);
}

static Type *record_finish(TypeTable *table, Type *record)
{
    merge_overlaps(table, record);
    guint count = record->members->len;
    Member *last = count ? member_at(record, count - 1) : NULL;
    /* Older C gives such an array one element. */
    if (last && last->type->kind == TYPE_ARRAY && last->type->shown.size <= last->size &&
        (!last->size || (count > 1 && last->size == last->type->inner->shown.size))) {
        record->open_ended = true;
        last->size = 0;
    }
    DataField *fields = g_new(DataField, count);
    for (guint i = 0; i < count; i++) {
        const Member *member = member_at(record, i);
        fields[i] = (DataField){*member->name ? member->name : "value", member->type->shown.name,
                                member->offset, member->size};
    }
    record->shown.fields = fields;
    record->shown.field_count = count;
    return record;
}

static bool place_member(Dwarf_Die *entry, Member *member)
{
    bool placed = dwarf_hasattr(entry, DW_AT_data_member_location);
    member->offset = entry_number(entry, DW_AT_data_member_location, placed ? UINT64_MAX : 0);
    member->size = member->type->shown.size;
    uint64_t bits = entry_number(entry, DW_AT_bit_size, 0);
    if (member->offset == UINT64_MAX) /* a virtual base class has no fixed place */
        return false;
    if (bits == 0)
        return true;
    /* Before DWARF 4, bits were counted from the high end of the word. */
    uint64_t word_bits = 8 * entry_number(entry, DW_AT_byte_size, member->size);
    uint64_t first = entry_number(entry, DW_AT_data_bit_offset,
                                  8 * member->offset + word_bits - bits -
                                      entry_number(entry, DW_AT_bit_offset, 0));
    member->offset = first / 8;
    member->size = (first % 8 + bits + 7) / 8;
    return member->size <= 2 * WORD_BYTES;
}

/* A library's layers of wrappers are left out of a name, and its fields get their usual names. */
static void name_library_member(TypeTable *table, Member *member, Language language)
{
    const LibraryMember *known = library_member(member->name);
    if (language != LANGUAGE_RUST && *member->name != '_')
        return;
    member->holder = "";
    member->to_array = known && known->to_array;
    if (known)
        member->name = known->shown;
    else if (member->type->kind == TYPE_RECORD)
        member->name = "";
    else if (g_str_has_prefix(member->name, "_M_"))
        member->name = type_table_intern(table, member->name + strlen("_M_"));
}

/* A class without a name of the user's, which can be called. */
static bool is_closure(Dwarf_Die *entry, Language language)
{
    const char *name = entry_string(entry, DW_AT_name);
    if (name)
        return g_str_has_prefix(name, language == LANGUAGE_RUST ? "{closure_env" : "<lambda");
    FOR_EACH_CHILD (child, entry)
        if (g_str_has_prefix(entry_string(&child, DW_AT_name) ?: "", "operator()"))
            return true;
    return false;
}

/* gcc keeps `x` as "__x". rustc keeps a borrowed `x.y` as "_ref__x__y". */
static const char *captured_name(TypeTable *table, const char *name, Language language)
{
    const char *prefix = language == LANGUAGE_RUST ? "_ref__" : "__";
    g_autoptr(GString) text =
        g_string_new(name + (g_str_has_prefix(name, prefix) ? strlen(prefix) : 0));
    if (language == LANGUAGE_RUST)
        g_string_replace(text, "__", ".", 0);
    return type_table_intern(table, text->str);
}

static void read_member(TypeTable *table, Type *record, Dwarf_Die *entry, Language language,
                        bool is_captured)
{
    const char *name = type_table_intern(table, entry_string(entry, DW_AT_name) ?: "");
    Member member = {.name = name, .holder = name, .type = type_of(table, entry, language)};
    if (!member.type || !place_member(entry, &member))
        return;
    if (g_str_has_prefix(name, "_vptr")) {
        member.name = "vptr";
        member.holder = "";
        member.type = type_new_pointer(
            table, "vtable *", type_new(table, TYPE_SCALAR, "vtable", WORD_BYTES), EXTENT_MANY);
    } else if (record->of_library) {
        name_library_member(table, &member, language);
    } else if (is_captured) {
        member.name = member.holder = captured_name(table, name, language);
    } else if (language == LANGUAGE_RUST && g_str_has_prefix(name, "__")) { /* of a tuple */
        member.name = member.holder = type_table_intern(table, name + strlen("__"));
    }
    add_member(table, record, &member);
}

/* Rust keeps an Option of a Box or a reference as that pointer alone. Other enums stay whole. */
static Type *read_variants(TypeTable *table, Dwarf_Die *variants, const Type *record)
{
    const char *name = record->shown.name;
    FOR_EACH_CHILD (variant, variants) {
        Dwarf_Die entry;
        if (record->shown.size != WORD_BYTES || !g_str_has_prefix(name, "Option<") ||
            dwarf_tag(&variant) != DW_TAG_variant || dwarf_child(&variant, &entry) != 0)
            continue;
        const Type *some = type_of(table, &entry, LANGUAGE_RUST);
        const Member *held = some && some->kind == TYPE_RECORD ? type_member_at(some, 0) : NULL;
        if (held && held->type->kind == TYPE_POINTER) {
            Type *pointer = type_new_pointer(table, name, held->type->inner, EXTENT_ONE);
            pointer->unread = held->type->unread;
            pointer->language = LANGUAGE_RUST;
            return pointer;
        }
    }
    return type_new(table, TYPE_SCALAR, name, record->shown.size);
}

static Type *pointer_to_node(TypeTable *table, const NodeKind *kind, Dwarf_Die *value,
                             bool caches_hash)
{
    Type *pointer = type_new_pointer(table, "node *", NULL, EXTENT_ONE);
    pointer->unread = *value;
    pointer->node = kind;
    pointer->caches_hash = caches_hash;
    return pointer;
}

static const char *name_in_container(TypeTable *table, const NodeKind *kind, Dwarf_Die *value,
                                     const char *noun, bool *keyed)
{
    g_autofree char *value_name = type_spell(table->index, value, LANGUAGE_CPP);
    g_autofree char *container = library_container_name(kind, value_name, keyed);
    return type_table_join(table, container, " ", noun);
}

/* Gives a container's pointers the type that they really have. */
static void retype_pointers(TypeTable *table, Type *record, const LibraryTemplate *template,
                            Dwarf_Die *value, bool caches_hash)
{
    for (guint i = 0; i < record->members->len; i++) {
        Member *member = member_at(record, i);
        const char *name = member->type->shown.name;
        if (member->type->kind != TYPE_POINTER)
            continue;
        if (template->role == ROLE_ELEMENTS) {
            member->type = type_new_pointer(table, "pointer", NULL, EXTENT_MANY);
            member->type->unread = *value;
            member->type->language = LANGUAGE_RUST;
        } else if (strstr(name, template->node->base)) {
            member->type = pointer_to_node(table, template->node, value, caches_hash);
            if (!g_str_has_suffix(name, "**"))
                continue;
            bool keyed;
            member->type->shown.name =
                name_in_container(table, template->node, value, "bucket", &keyed);
            member->type = type_new_pointer(table, "bucket *", member->type, EXTENT_MANY);
        }
    }
}

Type *record_read(TypeTable *table, Dwarf_Die *entry, const char *name, Language language)
{
    uint64_t size = entry_number(entry, DW_AT_byte_size, 0);
    bool has_library = language == LANGUAGE_CPP || language == LANGUAGE_RUST;
    g_autofree char *full_name = g_strconcat(has_library ? entry_scope(table->index, entry) : "",
                                             entry_string(entry, DW_AT_name), NULL);
    Dwarf_Die definition, value;
    if (dwarf_hasattr(entry, DW_AT_declaration) && language == LANGUAGE_CPP &&
        entry_find_class(table->index, full_name, &definition))
        return type_read(table, &definition, language);
    const LibraryTemplate *template = library_template(full_name);
    if (template && !entry_template_argument(entry, template->argument, &value))
        template = NULL;
    if (template && template->role == ROLE_NODE)
        return record_new_node(table, template->node, &value, library_caches_hash(full_name));
    if (template && template->role == ROLE_STORAGE)
        return type_read(table, &value, language);
    if (dwarf_hasattr(entry, DW_AT_declaration))
        return type_new(table, TYPE_SCALAR, name, 0);

    Type *record = record_new(table, name, size);
    record->of_library = library_owns_type(full_name);
    bool captures = has_library && is_closure(entry, language);
    FOR_EACH_CHILD (child, entry) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variant_part)
            return read_variants(table, &child, record);
        if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
            !dwarf_hasattr(&child, DW_AT_declaration))
            read_member(table, record, &child, language, captures);
    }
    record->alignment = MAX(record->alignment, MIN(entry_number(entry, DW_AT_alignment, 1), size));
    if (dwarf_tag(entry) == DW_TAG_union_type && record->parts->len > 1)
        g_array_set_size(record->parts, 0);
    if (template)
        retype_pointers(table, record, template, &value, library_caches_hash(full_name));
    return record_finish(table, record);
}

static uint64_t round_up(uint64_t size, uint64_t alignment)
{
    return (size + alignment - 1) / alignment * alignment;
}

/* "first.x" becomes "key.x", and "second" becomes "value". */
static const char *rename_in_pair(TypeTable *table, const char *name)
{
    const char *rest = name + strcspn(name, ".");
    return type_table_join(table, g_str_has_prefix(name, "first") ? "key" : "value", "", rest);
}

Type *record_new_node(TypeTable *table, const NodeKind *kind, Dwarf_Die *value, bool caches_hash)
{
    Type *held = type_read(table, value, LANGUAGE_CPP);
    if (!held || !held->shown.size)
        return NULL;
    bool keyed;
    Type *node = record_new(table, name_in_container(table, kind, value, "node", &keyed), 0);
    Type *link = type_new_pointer(table, "node *", node, EXTENT_ONE);
    uint64_t end = 0;
    for (const char *const *name = kind->fields; *name; name++, end += WORD_BYTES) {
        Type *type = g_str_equal(*name, "color") ? type_new(table, TYPE_SCALAR, "int", 4) : link;
        add_member(table, node, &(Member){*name, "", end, type->shown.size, type, false});
    }
    guint links = node->members->len;
    const char *name = keyed ? "" : "value";
    end = round_up(end, held->alignment);
    add_member(table, node, &(Member){name, name, end, held->shown.size, held, false});
    end = round_up(end + held->shown.size, WORD_BYTES);
    for (guint i = links; keyed && i < node->members->len; i++) {
        Member *member = member_at(node, i);
        member->name = rename_in_pair(table, member->name);
        member->holder = rename_in_pair(table, member->holder);
    }
    if (caches_hash) {
        Type *code = type_new(table, TYPE_SCALAR, "size_t", WORD_BYTES);
        add_member(table, node, &(Member){"hash", "", end, WORD_BYTES, code, false});
        end += WORD_BYTES;
    }
    node->shown.size = round_up(end, node->alignment);
    return record_finish(table, node);
}

Type *record_new_descriptor(TypeTable *table, const char *name, Type *element, unsigned rank)
{
    uint64_t size = DESCRIPTOR_BYTES + (uint64_t)DIMENSION_BYTES * rank;
    Type *record = record_new(table, type_table_join(table, name, " ", "descriptor"), size);
    Type *data = type_new_pointer(table, "pointer", element, EXTENT_MANY);
    Type *shape = type_new(table, TYPE_SCALAR, "bounds", size - WORD_BYTES);
    add_member(table, record, &(Member){"data", "", 0, WORD_BYTES, data, true});
    add_member(table, record, &(Member){"shape", "", WORD_BYTES, shape->shown.size, shape, false});
    return record_finish(table, record);
}
