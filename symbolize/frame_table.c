#include "symbolize/frame_table.h"

#include <dwarf.h>

#define FORMAT_MASK 0x0f
#define BASE_MASK 0xf0
#define MAX_START_UP_BYTES 128
#define HEADER_BYTES 12 /* of .eh_frame_hdr, up to the end of its pointer to .eh_frame */

/* A cursor that knows the link-time address of its bytes. */
typedef struct {
    Cursor bytes;
    uint64_t end_address;
    size_t word_size;
} Reader;

static uint64_t read_number(Reader *reader, unsigned encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
        return cursor_uint(&reader->bytes, reader->word_size);
    case DW_EH_PE_uleb128:
        return cursor_varint(&reader->bytes);
    case DW_EH_PE_udata2:
        return cursor_u16(&reader->bytes);
    case DW_EH_PE_udata4:
        return cursor_u32(&reader->bytes);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(&reader->bytes);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(&reader->bytes);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(&reader->bytes);
    default:
        reader->bytes.overrun = true;
        return 0;
    }
}

static uint64_t read_pointer(Reader *reader, unsigned encoding)
{
    uint64_t here = reader->end_address - reader->bytes.left;
    uint64_t value = read_number(reader, encoding);
    if ((encoding & BASE_MASK) == DW_EH_PE_pcrel)
        return here + value;
    reader->bytes.overrun |= (encoding & BASE_MASK) != DW_EH_PE_absptr;
    return value;
}

/* The content of the entry at `offset`, after its length; empty at the end of the section. */
static Reader entry_at(const Reader *section, uint64_t offset)
{
    Cursor rest = section->bytes;
    cursor_take(&rest, offset);
    Cursor content = cursor_part(&rest, cursor_u32(&rest));
    return (Reader){content, section->end_address - rest.left, section->word_size};
}

/* How the functions that share this common entry (CIE) write their addresses. */
static unsigned address_encoding(Reader common)
{
    if (cursor_u32(&common.bytes) != 0)
        return DW_EH_PE_omit;
    cursor_take(&common.bytes, 1); /* version */
    const char *augmentation = cursor_string(&common.bytes);
    cursor_varint(&common.bytes); /* code alignment */
    cursor_varint(&common.bytes); /* data alignment */
    /* The return address's register, which libunwind uses as an index without checking it. */
    if (cursor_varint(&common.bytes) >= REGISTER_COUNT)
        return DW_EH_PE_omit;
    for (const char *letter = augmentation; *letter; letter++) {
        if (*letter == 'R')
            return (unsigned)cursor_uint(&common.bytes, 1);
        if (*letter == 'z')
            cursor_varint(&common.bytes);
        else if (*letter == 'L')
            cursor_take(&common.bytes, 1);
        else if (*letter == 'P')
            read_number(&common, (unsigned)cursor_uint(&common.bytes, 1));
    }
    return common.bytes.overrun ? DW_EH_PE_omit : DW_EH_PE_absptr;
}

static void index_entry(FrameTable *table, const Reader *section, uint64_t offset, Reader entry)
{
    uint32_t back_to_common = cursor_u32(&entry.bytes);
    if (back_to_common == 0)
        return;
    unsigned encoding =
        address_encoding(entry_at(section, offset + sizeof(uint32_t) - back_to_common));
    uint64_t start = read_pointer(&entry, encoding);
    uint64_t size = read_number(&entry, encoding);
    if (!entry.bytes.overrun && start != 0)
        ranges_add(table->entries, (Range){start, start + size, .number = offset});
}

static FrameTable *parse_section(GBytes *eh_frame, uint64_t address, size_t word_size)
{
    FrameTable *table = g_new(FrameTable, 1);
    *table = (FrameTable){.bytes = eh_frame ? g_bytes_ref(eh_frame) : NULL,
                          .address = address,
                          .entries = ranges_new()};
    Cursor bytes = cursor_over_bytes(eh_frame);
    Reader section = {bytes, address + bytes.left, word_size};
    Reader entry;
    for (uint64_t offset = 0; (entry = entry_at(&section, offset)).bytes.left > 0;
         offset += sizeof(uint32_t) + entry.bytes.left)
        index_entry(table, &section, offset, entry);
    ranges_seal(table->entries, NULL);
    return table;
}

/* Without section headers, the loader's index says where it starts; it ends with an empty entry. */
static GBytes *read_by_segment(const ElfFile *file, uint64_t *address)
{
    const GElf_Phdr *index = elf_file_segment_of_type(file, PT_GNU_EH_FRAME);
    if (!index)
        return NULL;
    g_autoptr(GBytes) bytes = elf_file_read(file, index->p_offset, HEADER_BYTES);
    Reader header = {cursor_over_bytes(bytes), index->p_vaddr + HEADER_BYTES, file->word_size};
    unsigned encoding = cursor_u32(&header.bytes) >> 8 & 0xff;
    *address = read_pointer(&header, encoding);
    return header.bytes.overrun ? NULL : elf_file_read_at(file, *address, UINT64_MAX);
}

FrameTable *frame_table_read(const ElfFile *file)
{
    const ElfSection *section = elf_file_section(file, ".eh_frame");
    uint64_t address = section ? section->header.sh_addr : 0;
    g_autoptr(GBytes) bytes =
        section ? elf_file_read_section(file, section) : read_by_segment(file, &address);
    FrameTable *table = parse_section(bytes, address, file->word_size);
    if (file->entry && !ranges_find(table->entries, file->entry)) {
        table->start_up = (Range){.start = file->entry, .end = file->entry + MAX_START_UP_BYTES};
        ranges_clip(table->entries, file->entry, &table->start_up);
    }
    return table;
}

void frame_table_free(FrameTable *table)
{
    g_bytes_unref(table->bytes);
    g_array_unref(table->entries);
    g_free(table);
}
