/* libelf would inflate with zlib, at a third of the speed, and knows zstd only from 0.189 on. */
#include "symbolize/elf/compressed.h"

#include <libdeflate.h>
#include <zstd.h>

#define METHOD_ZSTD 2

bool section_content_find(const ElfFile *file, const char *name, SectionContent *content)
{
    g_autofree char *old_name = g_strconcat(".z", name + 1, NULL);
    const ElfSection *old = elf_file_section(file, old_name);
    const ElfSection *section = old ? old : elf_file_section(file, name);
    if (!section)
        return false;
    uint64_t offset = section->header.sh_offset, size = section->header.sh_size;
    *content = (SectionContent){.file = file, .offset = offset, .stored_size = size, .size = size};
    if (!old && !(section->header.sh_flags & SHF_COMPRESSED))
        return true;

    uint64_t header_size = old ? sizeof(uint32_t) + sizeof(uint64_t) : 3 * file->word_size;
    g_autoptr(GBytes) bytes = elf_file_read(file, offset, MIN(header_size, size));
    Cursor header = cursor_over_bytes(bytes);
    if (old) {
        cursor_take(&header, strlen("ZLIB"));
        content->method = ELFCOMPRESS_ZLIB;
        uint64_t big_endian = cursor_u64(&header); /* the macro may repeat its argument */
        content->size = GUINT64_FROM_BE(big_endian);
    } else {
        content->method = (uint32_t)cursor_uint(&header, file->word_size);
        content->size = cursor_uint(&header, file->word_size);
    }
    content->offset += header_size;
    content->stored_size -= MIN(header_size, size);
    return true;
}

static bool expand_zlib(Cursor stored, void *into, uint64_t size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    bool done = state && libdeflate_zlib_decompress(state, stored.at, stored.left, into, size,
                                                    NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return done;
}

bool section_content_read(const SectionContent *content, void *into)
{
    if (content->method == 0)
        return pinned_read(content->file->content, content->offset, content->size, into);
    g_autoptr(GBytes) bytes = elf_file_read(content->file, content->offset, content->stored_size);
    Cursor stored = cursor_over_bytes(bytes);
    if (bytes && content->method == ELFCOMPRESS_ZLIB)
        return expand_zlib(stored, into, content->size);
    return bytes && content->method == METHOD_ZSTD &&
           ZSTD_decompress(into, content->size, stored.at, stored.left) == content->size;
}
