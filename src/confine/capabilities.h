/* The calling thread's capabilities, as masks. The functions that can fail return an errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The capabilities that this set of grants needs on this kernel. */
uint64_t capabilities_for(unsigned set);

/* Drops all other capabilities for good, and empties the inheritable and ambient sets. */
int capabilities_keep(uint64_t wanted);

/* This needs CAP_SETPCAP, and does nothing without it. */
int capabilities_empty_bounding_set(void);

/* The conditions of KEEP_IF() in grants.c. */
bool lacks_read_search(void);
bool lacks_checkpoint_restore(void);
bool tracing_needs_admin(void);
bool locked_memory_is_limited(void);
