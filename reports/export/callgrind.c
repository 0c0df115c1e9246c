/* Callgrind's format, version 1, for KCachegrind and callgrind_annotate. */
#include "reports/export/export.h"
#include "reports/export/ledger.h"
#include "reports/export/numbering.h"
#include "reports/table/frames.h"

#include <inttypes.h>
#include <string.h>

#define UNKNOWN_FILE "???"

/* A function, a module's unnamed code, or with neither the mark of cut-off stacks. */
typedef struct {
    const Image *image;
    const Function *function;
} Code;

/* The cost of an instruction itself, or of the calls that it made to one function. */
typedef struct {
    Code code, callee;
    uint64_t address;
    const SourceFrame *frame;
    uint64_t is_call; /* as wide as the rest, which as a key must have no padding */
} Position;

typedef struct {
    Position position;
    uint64_t values[];
} CostLine;

typedef struct {
    FILE *out;
    const Ledger *ledger;
    GPtrArray *lines;                                /* CostLine */
    GHashTable *positions, *objects, *files, *names; /* numberings */
} Writer;

static void add_cost(Writer *writer, const Position *position, const LedgerEntry *entry)
{
    guint columns = writer->ledger->columns->len;
    uint32_t number;
    if (numbering_add(writer->positions, position, sizeof *position, &number))
        g_ptr_array_add(writer->lines, g_malloc0(sizeof(CostLine) + columns * sizeof(uint64_t)));
    CostLine *line = writer->lines->pdata[number - 1];
    line->position = *position;
    for (guint i = 0; i < columns; i++)
        line->values[i] += entry->values[i];
}

static const void *identity(Code code)
{
    return code.function ? (const void *)code.function : code.image;
}

/* Readers add up the calls into a function, so of a recursion only the outermost may count. */
static void add_entry(Writer *writer, const Analysis *analysis, const LedgerEntry *entry)
{
    const InstructionCost *instruction = entry->instruction;
    Position position = {.code = {instruction->owner->image, instruction->owner->function},
                         .address = instruction->address,
                         .frame = instruction->frame};
    add_cost(writer, &position, entry);

    g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(Position));
    for (uint32_t stack = entry->stack; stack != STACK_ROOT;) {
        const CallSite *call = &g_array_index(analysis->stacks, CallSite, stack);
        uint64_t shift = call->function ? call->function->address - call->function->offset : 0;
        position = (Position){
            {call->image, call->function}, position.code, call->offset + shift, call->frame, true};
        g_array_append_val(calls, position);
        stack = call->caller;
    }
    g_autoptr(GHashTable) entered = g_hash_table_new(NULL, NULL);
    g_hash_table_add(entered, (gpointer)identity(position.code));
    for (guint i = calls->len; i-- > 0;) {
        const Position *call = &g_array_index(calls, Position, i);
        if (g_hash_table_add(entered, (gpointer)identity(call->callee)))
            add_cost(writer, call, entry);
    }
}

static uint64_t rank(Code code)
{
    return (uint64_t)(code.image ? code.image->index + 1 : 0) << 32 |
           (code.function ? code.function->index + 1 : 0);
}

static gint compare_lines(gconstpointer left, gconstpointer right)
{
    const Position *a = &(*(CostLine *const *)left)->position;
    const Position *b = &(*(CostLine *const *)right)->position;
    if (rank(a->code) != rank(b->code))
        return rank(a->code) < rank(b->code) ? -1 : 1;
    return (a->address > b->address) - (a->address < b->address);
}

/* The numbered form is shorter, and keeps a name such as "(1)" from being read as a number. */
static void write_name(const Writer *writer, const char *key, GHashTable *numbering,
                       const char *name)
{
    uint32_t number;
    name = *name ? name : FRAME_UNNAMED;
    if (numbering_add(numbering, name, strlen(name), &number))
        fprintf(writer->out, "%s=(%u) %s\n", key, number, name);
    else
        fprintf(writer->out, "%s=(%u)\n", key, number);
}

static const SourceFrame *entry_frame(Code code)
{
    return code.function ? frame_outermost(function_frame_at(code.function, code.function->offset))
                         : NULL;
}

static const char *file_of(const SourceFrame *frame)
{
    return frame && frame->file ? frame->file : UNKNOWN_FILE;
}

static void write_code(const Writer *writer, Code code, bool called)
{
    const char *unnamed = code.image ? FRAME_UNNAMED : FRAME_CUT;
    g_autofree char *name = frame_label(code.function ? code.function->name : unnamed, code.image);
    write_name(writer, called ? "cob" : "ob", writer->objects,
               code.image ? code.image->path : UNKNOWN_FILE);
    write_name(writer, called ? "cfi" : "fl", writer->files, file_of(entry_frame(code)));
    write_name(writer, called ? "cfn" : "fn", writer->names, name);
}

static void write_values(const Writer *writer, const uint64_t *values)
{
    for (guint i = 0; i < writer->ledger->columns->len; i++)
        fprintf(writer->out, " %" PRIu64, values[i]);
    fputc('\n', writer->out);
}

/* The innermost frame in the function's own file, so that readers show a function as one row. */
static uint32_t line_in_own_file(const Position *position)
{
    const char *own = file_of(entry_frame(position->code));
    const SourceFrame *frame = position->frame;
    while (frame && frame->file != own)
        frame = frame->caller;
    return frame ? frame->line : 0;
}

static void write_line(const Writer *writer, const CostLine *line)
{
    const Position *position = &line->position;
    if (position->is_call) {
        const SourceFrame *entry = entry_frame(position->callee);
        const Function *callee = position->callee.function;
        write_code(writer, position->callee, true);
        /* Sampling counts no calls. The samples stand in, because readers drop a call made 0 times.
         */
        fprintf(writer->out, "calls=%" PRIu64 " %#" PRIx64 " %u\n", MAX(line->values[0], 1),
                callee ? callee->address : 0, entry ? entry->line : 0);
    }
    fprintf(writer->out, "%#" PRIx64 " %u", position->address, line_in_own_file(position));
    write_values(writer, line->values);
}

/* Event names must be distinct words. */
static void write_events(const Writer *writer)
{
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    fputs("events:", writer->out);
    for (guint i = 0; i < writer->ledger->columns->len; i++) {
        GString *word = g_string_new(g_array_index(writer->ledger->columns, LedgerColumn, i).name);
        g_strcanon(word->str, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
        if (!g_ascii_isalpha(word->str[0]))
            g_string_prepend(word, "event");
        while (g_hash_table_contains(taken, word->str))
            g_string_append_c(word, '_');
        fprintf(writer->out, " %s", word->str);
        g_hash_table_add(taken, g_string_free(word, FALSE));
    }
    fputc('\n', writer->out);
}

static void write_header(const Writer *writer, const ProfileInfo *info)
{
    fprintf(writer->out, "# callgrind format\nversion: 1\ncreator: ipcprof " IPCPROF_VERSION "\n");
    if (info->pid > 0)
        fprintf(writer->out, "pid: %d\n", info->pid);
    if (info->command && *info->command)
        fprintf(writer->out, "cmd: %s\n", info->command);
    fprintf(writer->out, "desc: Method: %s\npositions: instr line\n", method_name(info->method));
    write_events(writer);

    const Ledger *ledger = writer->ledger;
    g_autofree uint64_t *totals = g_new0(uint64_t, ledger->columns->len);
    for (guint i = 0; i < ledger->entries->len; i++)
        for (guint column = 0; column < ledger->columns->len; column++)
            totals[column] += ((const LedgerEntry *)ledger->entries->pdata[i])->values[column];
    fputs("summary:", writer->out);
    write_values(writer, totals);
}

void write_callgrind(FILE *out, const Table *table, size_t top G_GNUC_UNUSED)
{
    g_autoptr(Ledger) ledger = ledger_new(table);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) positions = numbering_new();
    g_autoptr(GHashTable) objects = numbering_new();
    g_autoptr(GHashTable) files = numbering_new();
    g_autoptr(GHashTable) names = numbering_new();
    Writer writer = {out, ledger, lines, positions, objects, files, names};
    for (guint i = 0; i < ledger->entries->len; i++)
        add_entry(&writer, table->analysis, ledger->entries->pdata[i]);
    g_ptr_array_sort(lines, compare_lines);

    write_header(&writer, &table->analysis->info);
    const CostLine *previous = NULL;
    for (guint i = 0; i < lines->len; previous = lines->pdata[i++]) {
        const CostLine *line = lines->pdata[i];
        if (!previous || rank(previous->position.code) != rank(line->position.code)) {
            fputc('\n', out);
            write_code(&writer, line->position.code, false);
        }
        write_line(&writer, line);
    }
}
