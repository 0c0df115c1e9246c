#include "symbolize/module/module_kind.h"

void *module_new(const ModuleKind *kind, size_t size, Arch arch, Rights *rights)
{
    Module *module = g_malloc0(size);
    module->kind = kind;
    module->arch = arch;
    module->rights = rights;
    module->warnings = g_async_queue_new_full(g_free);
    module->withdrawn = g_async_queue_new_full(g_free);
    g_mutex_init(&module->lock);
    return module;
}

void module_free(Module *module)
{
    if (!module)
        return;
    module->kind->clear(module);
    rights_unref(module->rights);
    g_async_queue_unref(module->warnings);
    g_async_queue_unref(module->withdrawn);
    g_mutex_clear(&module->lock);
    g_free(module->build_id);
    g_free(module);
}

void module_warn(Module *module, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_async_queue_push(module->warnings, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

char *module_take_warning(Module *module)
{
    return g_async_queue_try_pop(module->warnings);
}

char *module_take_withdrawn_warning(Module *module)
{
    return g_async_queue_try_pop(module->withdrawn);
}

void module_look_again(Module *module)
{
    g_atomic_int_set(&module->looked, false);
}

Arch module_arch(const Module *module)
{
    return module->arch;
}

const char *module_build_id(const Module *module)
{
    return module->build_id;
}

int64_t module_built_ns(const Module *module)
{
    return module->built_ns;
}

bool module_is_stale(Module *module)
{
    return module->kind->is_stale && module->kind->is_stale(module);
}

bool module_find_function(Module *module, uint64_t offset, Symbol *symbol)
{
    return module->kind->find_function(module, offset, symbol);
}

bool module_address_of(Module *module, uint64_t offset, uint64_t *address)
{
    *address = offset;
    return !module->kind->address_of || module->kind->address_of(module, offset, address);
}

uint64_t module_offset_at(Module *module, uint64_t offset, uint64_t time_ns)
{
    return module && module->kind->offset_at ? module->kind->offset_at(module, offset, time_ns)
                                             : offset;
}

char *module_find_variable(Module *module, uint64_t address)
{
    return module->kind->find_variable ? module->kind->find_variable(module, address) : NULL;
}

bool module_find_export(Module *module, const char *name, uint64_t *address)
{
    return module->kind->find_export && module->kind->find_export(module, name, address);
}

GBytes *module_read_code(Module *module, uint64_t offset, uint64_t size)
{
    return module->kind->read_code ? module->kind->read_code(module, offset, size) : NULL;
}

GArray *module_line_spans(Module *module, uint64_t offset, uint64_t size)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(LineSpan));
    if (module->kind->add_line_spans)
        module->kind->add_line_spans(module, offset, size, spans);
    return spans;
}

GArray *module_name_data(Module *module, uint64_t offset, GBytes *code, const Flow *flow)
{
    GArray *accesses = g_array_new(FALSE, FALSE, sizeof(DataAccess));
    if (module->kind->name_data)
        module->kind->name_data(module, offset, code, flow, accesses);
    return accesses;
}

void module_unload_lines(Module *module)
{
    if (module->kind->unload_lines)
        module->kind->unload_lines(module);
}

const FrameTable *module_frame_table(Module *module, uint64_t address)
{
    return module->kind->frame_table ? module->kind->frame_table(module, address) : NULL;
}

GeneratedFrame module_generated_frame(Module *module, uint64_t offset, bool in_call)
{
    return module->kind->generated_frame ? module->kind->generated_frame(module, offset, in_call)
                                         : (GeneratedFrame){.kind = GENERATED_UNKNOWN};
}

const GoTable *module_go_table(Module *module)
{
    return module->kind->go_table ? module->kind->go_table(module) : NULL;
}
