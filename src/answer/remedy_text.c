#include "answer/remedy_text.h"

#include "answer/sentences.h"
#include "answer/settings.h"
#include "output/format.h"

#include <math.h>
#include <string.h>

/* A range that is wider than this is given instead of its middle. */
#define WIDE_RANGE 0.15

static void say_cgroup(FILE *out, const struct change *change)
{
    const char *path = change->identity->labels[LABEL_CGROUP];
    size_t length = change_path_length(change);

    if (length && path[length])
        fprintf(out, "%.*s", (int)length, path);
    else
        fputs(name_of(change->identity).text, out);
}

static struct figure limit_of(const struct cpu_settings *settings)
{
    return format_limit(settings_limit_cpus(settings));
}

static void say_weight(FILE *out, const struct change *change, const struct cpu_settings *now)
{
    unsigned request = change_request(change, &change->to);

    if (request) {
        fprintf(out, "aise the CPU request of %s to %um", name_of(change->identity).text, request);
        fputs(identity_is_best_effort(change->identity) ? ", which takes a new pod" : "", out);
        return;
    }
    fputs("aise the weight of ", out);
    say_cgroup(out, change);
    if (now->flags & SETTING_IDLE)
        fprintf(out, " from cpu.idle to %u", change->to.weight);
    else
        fprintf(out, " from %u to %u", now->weight, change->to.weight);
}

static void say_threads(FILE *out, const struct interval *interval, const struct change *change)
{
    bool is_java = false;

    for (size_t i = 0; i < interval->party_count; i++)
        is_java |= interval->parties[i].identity == change->identity &&
                   !strcmp(interval->parties[i].busiest, "java");
    fprintf(out, "un %u thread%s at a time in %s, where %u want a CPU (", change->count,
            plural(change->count), name_of(change->identity).text, change->old_count);
    if (!is_java)
        fprintf(out, "in Go, GOMAXPROCS=%u; in a JVM, ", change->count);
    fprintf(out, "-XX:ActiveProcessorCount=%u)", change->count);
}

static void say_setting(FILE *out, const struct change *change)
{
    const struct cpu_settings *now = &change->identity->levels[change->level], *to = &change->to;

    if (change->kind == CHANGE_WEIGHT) {
        say_weight(out, change, now);
        return;
    }
    fputs(change->kind == CHANGE_LIMIT    ? "aise the limit of "
          : change->kind == CHANGE_BURST  ? "llow "
          : change->kind == CHANGE_PERIOD ? "engthen the period of "
          : change->kind == CHANGE_IDLE   ? "et cpu.idle on "
                                          : "imit ",
          out);
    say_cgroup(out, change);
    if (change->kind == CHANGE_LIMIT)
        fprintf(out, " from %s to %s CPUs", limit_of(now).text, limit_of(to).text);
    if (change->kind == CHANGE_CULPRITS_LIMIT)
        fprintf(out, " to %s CPUs", limit_of(to).text);
    if (change->kind == CHANGE_BURST)
        fprintf(out, " a burst of %s", format_duration(to->burst_us * NS_PER_US).text);
    if (change->kind == CHANGE_PERIOD)
        fprintf(out, " from %s to %s", format_duration(now->period_us * NS_PER_US).text,
                format_duration(to->period_us * NS_PER_US).text);
    if (change->kind == CHANGE_BURST || change->kind == CHANGE_PERIOD)
        fprintf(out, ", at the same %s CPUs", limit_of(to).text);
}

/* The verb's first letter is apart, since it may or may not begin the sentence. */
static void say_change(FILE *out, const struct interval *interval, const struct change *change,
                       bool begins)
{
    static const char initials[] = {
        [CHANGE_LIMIT] = 'R',    [CHANGE_BURST] = 'A',    [CHANGE_PERIOD] = 'L',
        [CHANGE_WEIGHT] = 'R',   [CHANGE_IDLE] = 'S',     [CHANGE_CULPRITS_LIMIT] = 'L',
        [CHANGE_THREADS] = 'R',  [CHANGE_AFFINITY] = 'W', [CHANGE_MOVE] = 'M',
        [CHANGE_MORE_CPUS] = 'G'};
    struct short_name name = name_of(change->identity);

    putc(initials[change->kind] + (begins ? 0 : 'a' - 'A'), out);
    if (change->kind == CHANGE_THREADS)
        say_threads(out, interval, change);
    else if (change->kind == CHANGE_AFFINITY)
        fprintf(out, "iden the CPU affinity or cpuset of %s, since other CPUs were idle",
                name.text);
    else if (change->kind == CHANGE_MOVE)
        fprintf(out, "ove %s to other CPUs or another host", name.text);
    else if (change->kind == CHANGE_MORE_CPUS)
        fprintf(out, "ive %s more CPUs: this host's work wanted %u, and it has %u", name.text,
                change->count, change->old_count);
    else
        say_setting(out, change);
}

void say_prediction(FILE *out, struct prediction after, double lost_share)
{
    if (after.high - after.low > WIDE_RANGE)
        fprintf(out, "would lose %.0f%% to %.0f%%", 100 * after.low, 100 * after.high);
    else if (after.share < 0.005)
        fputs("would lose next to nothing", out);
    else
        fprintf(out, "would lose about %.0f%%", 100 * after.share);
    fprintf(out, fabs(after.share - lost_share) < 0.01 ? ", as it does now." : ", not %.0f%%.",
            100 * lost_share);
}

static void say_payer(FILE *out, const struct interval *interval, const struct change *change)
{
    if (change->exceeds_node) {
        fputs(" Its request rises too, past what this node has left: set both in its Deployment, "
              "so that a new pod is placed elsewhere.",
              out);
    } else if (change->kind == CHANGE_LIMIT) {
        double spare_cpus =
            interval->cpu_count - (double)interval->busy_ns / (double)interval->duration_ns;
        double more_cpus = settings_limit_cpus(&change->to) -
                           settings_limit_cpus(&change->identity->levels[change->level]);

        fputs(spare_cpus >= more_cpus ? " The host has that to spare."
                                      : " Its neighbours may pay for that.",
              out);
    } else if (change->kind == CHANGE_IDLE) {
        fprintf(out, " %s%s would get only what others leave.", name_of(change->payer).text,
                change->level + 1 < change->identity->level_count ? ", and all else in there,"
                                                                  : "");
    } else if (change->kind == CHANGE_WEIGHT) {
        fprintf(out, " %s would wait instead.",
                change->payer ? name_of(change->payer).text : "Its neighbours");
    } else if (change->kind == CHANGE_THREADS) {
        fputs(" Its work would queue within it instead.", out);
    }
}

void say_remedy(FILE *out, const struct interval *interval, const struct remedy *remedy)
{
    const struct change *first = &remedy->changes[0], *second = &remedy->changes[1];
    bool is_its_own =
        first->identity == remedy->victim &&
        (first->kind >= CHANGE_THREADS || first->level + 1 == first->identity->level_count ||
         change_request(first, &first->to));

    if (remedy->longest_ns)
        fprintf(out, "Its longest wait, %s, had another cause. ",
                format_duration(remedy->longest_ns).text);
    say_change(out, interval, first, true);
    if (second->kind) {
        fputs(", and ", out);
        say_change(out, interval, second, false);
    }
    if (isnan(remedy->after.share) || remedy->longest_ns) {
        fputs(remedy->longest_ns ? "." : ". What that gains cannot be told from here.", out);
    } else {
        fprintf(out, ": %s ", is_its_own ? "it" : name_of(remedy->victim).text);
        say_prediction(out, remedy->after, remedy->lost_share);
    }
    say_payer(out, interval, second->kind ? second : first);
    fputs(remedy->may_need_less ? " It never caught up, so less may do." : "", out);
}
