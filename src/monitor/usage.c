#include "monitor/usage.h"

#include "base/units.h"

#define DECAY_NS (60 * NS_PER_S)
#define LEAST_KEPT_NS_PER_S (100 * NS_PER_US)
/* Small, because a surge may begin in the last moments of a second. */
#define LEAST_SURGE_NS_PER_S (10 * NS_PER_MS)

static uint64_t run_ns_per_s(const struct interval *interval, size_t party)
{
    return scale_u64(interval->parties[party].run_ns, NS_PER_S, interval->duration_ns);
}

bool usage_surged(const struct cpu_usage *usage, const struct interval *interval, uint32_t party,
                  double factor)
{
    uint64_t usual = index_number(&usage->usual_ns_per_s, interval->parties[party].identity->key);

    return (double)run_ns_per_s(interval, party) > factor * (double)usual + LEAST_SURGE_NS_PER_S;
}

static bool decay(void *weight, struct index_cell *cell)
{
    cell->number = (uint64_t)((1 - *(const double *)weight) * (double)cell->number);
    return cell->number >= LEAST_KEPT_NS_PER_S / 2;
}

/* A plain mean for the first DECAY_NS, and an exponential moving average after that. */
void usage_add(struct cpu_usage *usage, const struct interval *interval)
{
    if (!interval->duration_ns)
        return;
    double weight = (double)interval->duration_ns /
                    (double)(min_u64(usage->elapsed_ns, DECAY_NS) + interval->duration_ns);

    usage->elapsed_ns += interval->duration_ns;
    index_filter(&usage->usual_ns_per_s, decay, &weight);
    for (size_t i = 0; i < interval->party_count; i++) {
        uint64_t part = (uint64_t)(weight * (double)run_ns_per_s(interval, i));
        if (part >= LEAST_KEPT_NS_PER_S)
            index_put(&usage->usual_ns_per_s, interval->parties[i].identity->key)->number += part;
    }
}

void usage_free(struct cpu_usage *usage)
{
    index_free(&usage->usual_ns_per_s);
}
