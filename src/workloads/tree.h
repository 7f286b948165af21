/* The cgroups of one hierarchy by inode number. All zeroes is an empty tree. */
#pragma once

#include "base/index.h"
#include "workloads/cgroups.h"

struct tree {
    struct index nodes;
    size_t removed_count;
    unsigned scans;
    long longest_path; /* if it is set, a longer path counts as not known */
    bool has_renames;  /* some known cgroup got another name; the owner clears this */
};

void tree_free(struct tree *tree);

/* Adds what cgroupfs shows now, and marks the rest as removed. The only call that reads files. */
int tree_scan(struct tree *tree, const struct hierarchy *hierarchy, struct error *error);
/* The same in steps, for a walk that is made elsewhere. One that failed is not ended. */
void tree_begin_scan(struct tree *tree);
void tree_add_scanned(struct tree *tree, uint32_t id, uint32_t parent_id, const char *name);
void tree_end_scan(struct tree *tree);

/* In any order, since each CPU reports on its own ring. The root has parent 0. */
void tree_add(struct tree *tree, uint32_t id, uint32_t parent_id, const char *name);
void tree_remove(struct tree *tree, uint32_t id);

/* A removed cgroup keeps its path until the second call after, for records still on their way. */
void tree_prune(struct tree *tree);

/* The caller frees it. NULL if the cgroup or one of its ancestors is not known. */
char *tree_path(const struct tree *tree, uint32_t id);
/* The last part of that; NULL if it is not known. */
const char *tree_name(const struct tree *tree, uint32_t id);
/* 0 for the root, and for a cgroup that is not known. */
uint32_t tree_parent(const struct tree *tree, uint32_t id);
bool tree_has(const struct tree *tree, uint32_t id);
/* Known, and not removed. */
bool tree_is_live(const struct tree *tree, uint32_t id);
