#include "workloads/tree.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

#define PRUNES_BEFORE_FORGETTING 2

struct node {
    char *name; /* NULL if only its removal has been seen */
    uint32_t parent_id;
    unsigned last_scan;
    bool removed;
    uint8_t prunes;
};

static struct node *find_node(const struct tree *tree, uint32_t id)
{
    return index_pointer(&tree->nodes, id);
}

static struct node *put_node(struct tree *tree, uint32_t id)
{
    struct index_cell *cell = index_put(&tree->nodes, id);

    if (!cell->pointer)
        cell->pointer = allocate(1, sizeof(struct node));
    return cell->pointer;
}

static void free_node(struct node *node)
{
    free(node->name);
    free(node);
}

static void mark_removed(struct tree *tree, struct node *node)
{
    tree->removed_count += !node->removed;
    node->removed = true;
}

void tree_free(struct tree *tree)
{
    INDEX_FOR_EACH (cell, &tree->nodes)
        free_node(cell->pointer);
    index_free(&tree->nodes);
    *tree = (struct tree){0};
}

void tree_add(struct tree *tree, uint32_t id, uint32_t parent_id, const char *name)
{
    if (!id)
        return;
    struct node *node = put_node(tree, id);
    tree->has_renames |= node->name && strcmp(node->name, name) != 0;
    free(node->name);
    node->name = copy_string(name);
    node->parent_id = parent_id;
    node->last_scan = tree->scans;
}

void tree_remove(struct tree *tree, uint32_t id)
{
    if (id)
        mark_removed(tree, put_node(tree, id));
}

void tree_begin_scan(struct tree *tree)
{
    tree->scans++;
}

void tree_add_scanned(struct tree *tree, uint32_t id, uint32_t parent_id, const char *name)
{
    tree_add(tree, id, parent_id, name);
    /* An earlier scan may have missed one that was just being made. */
    struct node *node = find_node(tree, id);
    if (node && node->removed) {
        node->removed = false;
        node->prunes = 0;
        tree->removed_count--;
    }
}

void tree_end_scan(struct tree *tree)
{
    INDEX_FOR_EACH (cell, &tree->nodes) {
        struct node *node = cell->pointer;
        if (node->last_scan != tree->scans)
            mark_removed(tree, node);
    }
}

static void add_walked(void *tree, uint32_t id, uint32_t parent_id, const char *path)
{
    tree_add_scanned(tree, id, parent_id, strrchr(path, '/') + 1);
}

int tree_scan(struct tree *tree, const struct hierarchy *hierarchy, struct error *error)
{
    tree_begin_scan(tree);
    if (cgroup_walk(hierarchy, add_walked, tree, error) < 0)
        return -1;
    tree_end_scan(tree);
    return 0;
}

static bool keep_node(void *context, struct index_cell *cell)
{
    struct tree *tree = context;
    struct node *node = cell->pointer;

    if (!node->removed || ++node->prunes < PRUNES_BEFORE_FORGETTING)
        return true;
    free_node(node);
    tree->removed_count--;
    return false;
}

void tree_prune(struct tree *tree)
{
    if (tree->removed_count)
        index_filter(&tree->nodes, keep_node, tree);
}

/* The length of the path, 0 for the root; -1 if it leads nowhere, or in a circle. */
static long path_length(const struct tree *tree, uint32_t id)
{
    long length = 0;

    for (size_t depth = 0; depth < tree->nodes.count; depth++) {
        const struct node *node = find_node(tree, id);
        if (!node || !node->name || (tree->longest_path && length > tree->longest_path))
            break;
        if (!node->parent_id)
            return length;
        length += (long)strlen(node->name) + 1;
        id = node->parent_id;
    }
    return -1;
}

char *tree_path(const struct tree *tree, uint32_t id)
{
    long start = path_length(tree, id);

    if (start <= 0)
        return start ? NULL : copy_string("/");
    char *path = allocate((size_t)start + 1, 1);
    for (const struct node *node; start && (node = find_node(tree, id)); id = node->parent_id) {
        size_t length = strlen(node->name);
        start -= (long)length + 1;
        path[start] = '/';
        memcpy(path + start + 1, node->name, length);
    }
    return path;
}

const char *tree_name(const struct tree *tree, uint32_t id)
{
    const struct node *node = find_node(tree, id);

    return node ? node->name : NULL;
}

uint32_t tree_parent(const struct tree *tree, uint32_t id)
{
    const struct node *node = find_node(tree, id);

    return node ? node->parent_id : 0;
}

bool tree_has(const struct tree *tree, uint32_t id)
{
    return find_node(tree, id) != NULL;
}

bool tree_is_live(const struct tree *tree, uint32_t id)
{
    const struct node *node = find_node(tree, id);

    return node && !node->removed;
}
