#include "report/inquiry.h"

/* Up to this size every record's CRC is checked, so damage is found even where it did no harm. */
#define MOST_BYTES_CHECKED (UINT64_C(128) << 20)
/* Past this, only those who match are remembered: the rest serve for suggestions alone. */
#define MOST_MET 20000

static bool is_asked_for(const struct selector *selector, const struct identity *identity)
{
    for (size_t i = 0; i < selector->names.count; i++)
        if (name_matches(selector->names.items[i], identity))
            return true;
    return selector_matches(selector, identity);
}

static void meet(struct inquiry *inquiry, const struct identity *identity)
{
    bool asked_for = is_asked_for(&inquiry->query->selector, identity);
    uint64_t key = hash_string(asked_for, identity->labels[LABEL_NAME]);

    if (!is_stand_in(identity) && inquiry->met.count < (size_t)MOST_MET * (1 + asked_for) &&
        !index_put(&inquiry->met_names, key)->number++)
        LIST_ADD(&inquiry->met, identity_hold(identity));
}

static bool visit_account(struct inquiry *inquiry, const struct pass *pass, struct host_window *account)
{
    struct query query = *inquiry->query;
    const struct interval *interval = account->interval;

    if (!interval)
        return pass->visit(pass->context, account, NULL);
    query.existing = account->existing.items;
    query.existing_count = account->existing.count;
    for (size_t i = 0; i < account->existing.count; i++)
        meet(inquiry, account->existing.items[i]);
    for (size_t i = 0; !selector_is_empty(&query.selector) && i < interval->party_count; i++)
        meet(inquiry, interval->parties[i].identity);

    struct findings *findings = findings_new(interval, &query);
    bool go_on = pass->visit(pass->context, account, findings);
    findings_free(findings);
    return go_on;
}

size_t inquiry_run(struct inquiry *inquiry, const struct pass *pass)
{
    struct catalog *catalog = inquiry->catalog;
    bool thorough = catalog_bytes(catalog, pass->window) <= MOST_BYTES_CHECKED, go_on = true;
    struct tally *tally = tally_new();
    size_t answered = 0;

    for (size_t i = 0; go_on && i < catalog->host_count; i++) {
        struct history history = {.host = &catalog->hosts[i],
                                  .tally = tally,
                                  .selector = &inquiry->query->selector,
                                  .thorough = thorough};

        for (struct window part = pass->window; go_on && part.since_ms < pass->window.until_ms;
             part.since_ms = part.until_ms) {
            if (pass->step_ms)
                part.until_ms = (int64_t)min_u64(
                    (part.since_ms / pass->step_ms + 1) * pass->step_ms, pass->window.until_ms);

            struct host_window account = history_window(&history, part, pass->with_incidents);
            answered += account.interval != NULL;
            go_on = visit_account(inquiry, pass, &account);
            host_window_free(&account);
        }
        history_close(&history);
    }
    tally_free(tally);
    return answered;
}

int inquiry_check(const struct inquiry *inquiry, struct error *error)
{
    return selector_check(&inquiry->query->selector, inquiry->met.items, inquiry->met.count, error);
}

void inquiry_free(struct inquiry *inquiry)
{
    identity_list_free(&inquiry->met);
    index_free(&inquiry->met_names);
}

bool findings_say_anything(const struct findings *findings)
{
    return selector_is_empty(&findings->query->selector) ||
           findings->chosen_count + findings->runner_count + findings->idle_count;
}
