#pragma once

#include <stdint.h>

/* A file that the Makefile linked in, such as embedded_blame_418. A NUL follows its bytes. */
struct embedded {
    uint64_t size;
    char bytes[];
};
