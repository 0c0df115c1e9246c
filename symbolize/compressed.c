/* libelf would hold both forms of a section in memory, and knows zstd only from 0.189 on. */
#include "symbolize/compressed.h"

#include <zlib.h>
#include <zstd.h>

#define METHOD_ZSTD 2
#define CHUNK_BYTES (UINT64_C(1) << 20)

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
        content->size = GUINT64_FROM_BE(cursor_u64(&header));
    } else {
        content->method = (uint32_t)cursor_uint(&header, file->word_size);
        content->size = cursor_uint(&header, file->word_size);
    }
    content->offset += header_size;
    content->stored_size -= MIN(header_size, size);
    return true;
}

/* The next piece of the stored bytes, or NULL after the last. */
static GBytes *read_chunk(const SectionContent *content, uint64_t done)
{
    if (done >= content->stored_size)
        return NULL;
    return elf_file_read(content->file, content->offset + done,
                         MIN(CHUNK_BYTES, content->stored_size - done));
}

static bool read_zlib(const SectionContent *content, void *into)
{
    z_stream stream = {.next_out = into, .avail_out = (uInt)content->size};
    int status = inflateInit(&stream);
    while (status == Z_OK) {
        g_autoptr(GBytes) chunk = read_chunk(content, stream.total_in);
        Cursor input = cursor_over_bytes(chunk);
        stream.next_in = (Bytef *)input.at;
        stream.avail_in = (uInt)input.left;
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END && stream.total_out == content->size;
}

static bool read_zstd(const SectionContent *content, void *into)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_outBuffer output = {.dst = into, .size = content->size};
    for (uint64_t done = 0; stream && output.pos < output.size;) {
        g_autoptr(GBytes) chunk = read_chunk(content, done);
        Cursor bytes = cursor_over_bytes(chunk);
        ZSTD_inBuffer input = {.src = bytes.at, .size = bytes.left};
        if (ZSTD_isError(ZSTD_decompressStream(stream, &output, &input)) || input.pos == 0)
            break;
        done += input.pos;
    }
    ZSTD_freeDStream(stream);
    return output.pos == output.size;
}

bool section_content_read(const SectionContent *content, void *into)
{
    switch (content->method) {
    case 0:
        return pinned_read(content->file->content, content->offset, content->size, into);
    case ELFCOMPRESS_ZLIB:
        return read_zlib(content, into);
    case METHOD_ZSTD:
        return read_zstd(content, into);
    default:
        return false;
    }
}
