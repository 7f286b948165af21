#include "monitor/labels.h"

#include "base/memory.h"
#include "output/escape.h"
#include "output/page.h"

#include <stdlib.h>

#define KEPT_INTERVALS 5

static void write_label(FILE *out, const char *prefix, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    fprintf(out, ",%s%s=\"", prefix, name);
    escape_label(out, value);
    putc('"', out);
}

/*
 * Spelled as cAdvisor and kube-state-metrics spell it. A victim's is written even if it is empty,
 * or Prometheus would fill in that of the pod which it scrapes.
 */
static void write_pod_label(FILE *out, const char *prefix, const char *name, const char *value)
{
    if (!*prefix && (!value || !*value))
        fprintf(out, ",%s=\"\"", name);
    write_label(out, prefix, name, value);
}

static char *describe(const struct identity *identity, const char *first, const char *prefix)
{
    const char *workload = identity->labels[LABEL_WORKLOAD];
    struct memstream text;
    FILE *out = memstream_begin(&text);

    fprintf(out, "%s=\"", first);
    escape_label(out, identity->labels[LABEL_NAME]);
    putc('"', out);
    write_label(out, prefix, "kind", party_kind_name(identity->kind));
    write_pod_label(out, prefix, "namespace", identity->labels[LABEL_NAMESPACE]);
    write_pod_label(out, prefix, "pod", identity->labels[LABEL_POD]);
    write_pod_label(out, prefix, "container", identity->labels[LABEL_CONTAINER]);
    /* Never empty, so that a sum by workload leaves nobody out. */
    write_label(out, prefix, "workload", workload ? workload : identity->labels[LABEL_NAME]);
    return memstream_end(&text);
}

void labels_write_instance(FILE *out, const struct identity *identity)
{
    write_label(out, "", "id", identity->labels[LABEL_CGROUP]);
    write_label(out, "", "uid", identity->labels[LABEL_POD_UID]);
    write_label(out, "", "qos", identity->labels[LABEL_QOS]);
    write_label(out, "", "image", identity->labels[LABEL_IMAGE]);
}

static void drop_text(struct party_labels *labels)
{
    identity_release(labels->identity);
    free(labels->as_victim);
    free(labels->as_culprit);
    labels->identity = NULL;
    labels->as_victim = labels->as_culprit = NULL;
}

static void free_labels(struct party_labels *labels)
{
    drop_text(labels);
    free(labels);
}

const struct party_labels *label_cache_get(struct label_cache *cache,
                                           const struct identity *identity)
{
    struct index_cell *cell = index_put(&cache->by_identity, identity->key);

    if (!cell->pointer)
        cell->pointer = allocate(1, sizeof(struct party_labels));
    struct party_labels *labels = cell->pointer;
    if (labels->identity != identity) {
        drop_text(labels);
        labels->identity = identity_hold(identity);
        labels->as_victim = describe(identity, "name", "");
        labels->as_culprit = describe(identity, "culprit", "culprit_");
        labels->key = hash_string(cache->seed, labels->as_victim);
    }
    labels->unused_for = 0;
    return labels;
}

bool label_cache_is_current(const struct label_cache *cache, const struct identity *identity)
{
    const struct index_cell *cell = index_find(&cache->by_identity, identity->key);

    return cell && ((const struct party_labels *)cell->pointer)->unused_for <= 1;
}

static bool keep_if_recent(void *context, struct index_cell *cell)
{
    struct party_labels *labels = cell->pointer;

    (void)context;
    /* Most new parties are short-lived, and keeping their text would take most of the memory. */
    if (++labels->age <= LABELS_LASTING_AGE)
        drop_text(labels);
    if (++labels->unused_for <= KEPT_INTERVALS)
        return true;
    free_labels(labels);
    return false;
}

void label_cache_age(struct label_cache *cache)
{
    index_filter(&cache->by_identity, keep_if_recent, NULL);
}

void label_cache_free(struct label_cache *cache)
{
    INDEX_FOR_EACH (cell, &cache->by_identity)
        free_labels(cell->pointer);
    index_free(&cache->by_identity);
}
