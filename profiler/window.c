#include "profiler/window.h"

Window *window_new(void)
{
    Window *window = g_new0(Window, 1);
    window->samples = g_array_new(FALSE, FALSE, sizeof(WindowSamples));
    window->blocks = g_array_new(FALSE, FALSE, sizeof(WindowBlock));
    return window;
}

void window_free(Window *window)
{
    if (!window)
        return;
    g_array_unref(window->samples);
    g_array_unref(window->blocks);
    g_free(window);
}
