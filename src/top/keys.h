/* A terminal's bytes as keys. Pure. */
#pragma once

#include <stddef.h>

/* Any other key is its ASCII character. */
enum press {
    PRESS_NONE = 0x100,
    PRESS_UP,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_ENTER,
    PRESS_ESCAPE,
    PRESS_BACKSPACE,
};

/*
 * Decodes the first key of `size` > 0 bytes, and returns how many bytes it took. A terminal sends a
 * key's sequence in one piece, so an ESC at the very end is the Escape key.
 */
size_t key_decode(const char *bytes, size_t size, int *key);
