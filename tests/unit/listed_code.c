#include "tests/unit/listed_code.h"

#include <check.h>

GBytes *listed_bytes(const char *const *listing)
{
    GByteArray *code = g_byte_array_new();
    for (; *listing; listing++) {
        for (const char *hex = *listing; *hex != ' '; hex += 2) {
            uint8_t byte = g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]);
            g_byte_array_append(code, &byte, 1);
        }
    }
    return g_byte_array_free_to_bytes(code);
}

Flow *listed_flow(Arch arch, const char *const *listing)
{
    g_autoptr(GBytes) code = listed_bytes(listing);
    Flow *flow =
        flow_new(arch, g_bytes_get_data(code, NULL), g_bytes_get_size(code), LISTED_ADDRESS);
    ck_assert_uint_eq(flow->instruction_count, g_strv_length((char **)listing));
    return flow;
}
