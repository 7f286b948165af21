#include "blame/naming.h"

#include "base/units.h"

#define RETRY_NS (50 * NS_PER_MS)
#define NEWCOMER_NS (2 * NS_PER_S)

void naming_close(struct naming *naming)
{
    while (naming->newcomer_count)
        identity_release(naming->newcomers[--naming->newcomer_count].bare);
    if (naming->names)
        names_close(naming->names);
}

static void start_reading(struct naming *naming, const struct identity *bare)
{
    identity_release(names_describe(naming->names, bare));
}

static void retry_newcomers(struct naming *naming, const struct ledger *ledger, uint64_t now_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < naming->newcomer_count; i++) {
        struct newcomer newcomer = naming->newcomers[i];
        if (now_ns < newcomer.give_up_ns && ledger_find(ledger, newcomer.bare->key)) {
            start_reading(naming, newcomer.bare);
            naming->newcomers[kept++] = newcomer;
        } else {
            identity_release(newcomer.bare);
        }
    }
    naming->newcomer_count = kept;
    naming->retry_ns = kept ? now_ns + RETRY_NS : UINT64_MAX;
}

void naming_follow(struct naming *naming, struct ledger *ledger, uint64_t now_ns)
{
    if (now_ns >= naming->retry_ns)
        retry_newcomers(naming, ledger, now_ns);
    for (size_t i = 0; i < ledger->appeared_count; i++) {
        const struct identity *bare = ledger->appeared[i];
        start_reading(naming, bare);
        if (bare->labels[LABEL_CONTAINER_ID] && naming->newcomer_count < MAX_NEWCOMERS) {
            naming->newcomers[naming->newcomer_count++] =
                (struct newcomer){.bare = bare, .give_up_ns = now_ns + NEWCOMER_NS};
            naming->retry_ns = min_u64(naming->retry_ns, now_ns + RETRY_NS);
        } else {
            identity_release(bare);
        }
    }
    ledger->appeared_count = 0;
}

void naming_finish(struct naming *naming, struct ledger *ledger, struct interval *interval)
{
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct identity *bare = interval->parties[i].identity;
        if (bare->labels[LABEL_CGROUP]) {
            interval->parties[i].identity = names_describe(naming->names, bare);
            identity_release(bare);
        }
    }
    for (size_t i = 0; i < ledger->retired_count; i++)
        if (!ledger_find(ledger, ledger->retired[i]))
            names_forget(naming->names, ledger->retired[i]);
    ledger->retired_count = 0;
}
