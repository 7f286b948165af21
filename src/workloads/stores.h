/*
 * The runtimes' directories in one filesystem. Each is found and listed at most once, so open a
 * `struct stores` for a batch of names and close it after. Any call here may hang on a dead mount.
 */
#pragma once

#include "workloads/labels.h"

/* In the order they are read: the first to give a field wins. */
enum name_source {
    SOURCE_KUBELET,
    SOURCE_CONTAINERD,
    SOURCE_CRIO,
    SOURCE_DOCKER,
    SOURCE_PODMAN,
    SOURCE_PROXMOX,
    SOURCE_COUNT,
};

struct stores;

enum stores_owner {
    STORES_OF_HOST,
    STORES_OF_CONTAINER,
    STORES_OF_USER, /* a home directory, with rootless runtimes' stores */
};

/* Takes over `root`, which may be -1. */
struct stores *stores_open(int root, enum stores_owner owner);
void stores_close(struct stores *stores);

/* The home directory of one of this filesystem's users, or -1. */
int stores_open_home(const struct stores *stores, long uid);

const char *source_name(enum name_source source);
/* Whether the source could know such a layer at all. Pure. */
bool source_applies(enum name_source source, const struct layer *layer);

/* Fills the fields of `found` that are still empty. */
void stores_look_up(struct stores *stores, enum name_source source, const struct layer *layer,
                    struct found_names *found);

/* For `check`: how many of the source's directories were found, and whether one was forbidden. */
size_t stores_probe(struct stores *stores, enum name_source source, bool *denied);
