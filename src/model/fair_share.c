#include "model/fair_share.h"

#include "base/list.h"
#include "base/units.h"
#include "model/entitlement.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ROOT_HASH 1
#define PARTS_PER_CPU 1e9
#define SHARE_NOT_KNOWN UINT64_MAX

struct share_node {
    double weight, wanted_cpus;
    double fair_cpus; /* 0 until it is asked for */
    double childrens_weight;
    struct share_node **items; /* its children: those that want least for their weight first */
    size_t count, capacity;
};

/* Steps over the next component of a path, and returns the hash of the path up to there. */
static uint64_t descend(uint64_t parent, const char **path)
{
    const char *name = *path + strspn(*path, "/");
    size_t length = strcspn(name, "/");

    *path = name + length;
    return hash_bytes(parent, name, length);
}

static void add_path(struct weights *weights, const struct identity *identity, double wanted_cpus)
{
    const char *path = identity->labels[LABEL_CGROUP];
    uint64_t hash = ROOT_HASH;

    for (size_t i = 0; path && i < identity->level_count && identity->levels[i].weight; i++) {
        struct share_node *parent = index_pointer(&weights->nodes, hash);
        struct share_node *node =
            index_put_zeroed(&weights->nodes, hash = descend(hash, &path), sizeof(*node));

        if (!node->weight) {
            node->weight = identity->levels[i].weight;
            parent->childrens_weight += node->weight;
            LIST_ADD(parent, node);
        }
        node->wanted_cpus += wanted_cpus;
    }
}

static int most_modest_first(const void *left, const void *right)
{
    const struct share_node *a = *(struct share_node *const *)left;
    const struct share_node *b = *(struct share_node *const *)right;
    double difference = a->wanted_cpus * b->weight - b->wanted_cpus * a->weight;

    return (difference > 0) - (difference < 0);
}

/* Fills like water: each sibling that wants less than its part leaves the rest to the others. */
static double share_among_siblings(const struct share_node *parent, const struct share_node *node)
{
    double cpus = parent->fair_cpus, weight = parent->childrens_weight;

    for (size_t i = 0; i < parent->count; i++) {
        const struct share_node *sibling = parent->items[i];

        if (sibling == node)
            continue;
        if (sibling->wanted_cpus >= cpus * sibling->weight / weight)
            break;
        cpus -= sibling->wanted_cpus;
        weight -= sibling->weight;
    }
    return cpus * node->weight / weight;
}

static void add_member(struct weights *weights, const struct identity *member, enum grouping by)
{
    const struct identity *group = identity_group(member, by);

    if (group != member) {
        double cpus = fair_share_cpus(weights, member);
        uint64_t *sum = &index_put(&weights->groups, group->key)->number;

        *sum = cpus < 0 || *sum == SHARE_NOT_KNOWN ? SHARE_NOT_KNOWN
                                                   : *sum + (uint64_t)(cpus * PARTS_PER_CPU);
    }
    identity_release(group);
}

void weights_read(struct weights *weights, const struct interval *interval, enum grouping by)
{
    double duration_ns = (double)max_u64(interval->duration_ns, 1);

    *weights = (struct weights){0};
    struct share_node *root = index_put_zeroed(&weights->nodes, ROOT_HASH, sizeof(*root));

    root->fair_cpus = interval->cpu_count;
    for (size_t i = 0; i < interval->party_count; i++)
        add_path(weights, interval->parties[i].identity,
                 (double)interval->parties[i].run_ns / duration_ns);
    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count; row++)
        add_path(weights, interval->parties[row->party].identity,
                 (double)(row_behind_others_ns(row) + row_behind_itself_ns(row)) / duration_ns);
    INDEX_FOR_EACH (cell, &weights->nodes) {
        struct share_node *node = cell->pointer;

        if (node->count)
            qsort(node->items, node->count, sizeof(*node->items), most_modest_first);
    }
    for (size_t i = 0; (by == BY_NAMESPACE || by == BY_WORKLOAD) && i < interval->row_count; i++)
        add_member(weights, interval->parties[interval->rows[i].party].identity, by);
}

void weights_free(struct weights *weights)
{
    INDEX_FOR_EACH (cell, &weights->nodes)
        free(((struct share_node *)cell->pointer)->items);
    index_free_all(&weights->nodes);
    index_free(&weights->groups);
}

double fair_share_cpus(const struct weights *weights, const struct identity *identity)
{
    const char *path = identity->labels[LABEL_CGROUP];
    struct share_node *node = index_pointer(&weights->nodes, ROOT_HASH);
    uint64_t hash = ROOT_HASH;

    if (!path) {
        const struct index_cell *sum = index_find(&weights->groups, identity->key);

        return sum && sum->number != SHARE_NOT_KNOWN
                   ? fmin((double)sum->number / PARTS_PER_CPU, node->fair_cpus)
                   : -1;
    }
    if (!identity_weight(identity))
        return -1;
    for (size_t i = 0; i < identity->level_count; i++) {
        const struct share_node *parent = node;

        node = index_pointer(&weights->nodes, hash = descend(hash, &path));
        if (!node)
            return -1;
        if (!node->fair_cpus)
            node->fair_cpus = share_among_siblings(parent, node);
    }
    return node->fair_cpus;
}

bool exceeds_fair_share(uint64_t run_ns, uint64_t duration_ns, double fair_cpus)
{
    return fair_cpus >= 0 && (double)run_ns > 1.1 * fair_cpus * (double)duration_ns;
}
