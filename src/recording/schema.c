#include "recording/schema.h"

#include "base/index.h"
#include "base/list.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Recordings store these values: new ones may be added, but none may change. */
_Static_assert(KIND_UNKNOWN == 4 && LABEL_CGROUP == 1 && LABEL_IMAGE == 10, "identities");
_Static_assert(BLIND_UNCOUNTED == 16 && KNOWS_HANDOFFS == 64 && LOSS_UNPLACED_NS == 6, "bits");
_Static_assert(HARM_HOST == 3 && BY_LONG_WAIT == 2, "incidents");
_Static_assert(HISTOGRAM_BUCKETS == 124 && COMM_SIZE == 16, "sizes");
_Static_assert(KEY_REALTIME_LIMIT < KEY_PLACEHOLDERS, "distinct keys");

/* The keys of the special parties, indexed by the role stored in the file. Role 0 is the rest. */
static const uint64_t role_keys[] = {
    0,          KEY_UNKNOWN,     KEY_INTERRUPTS,      KEY_HYPERVISOR,
    KEY_OTHERS, KEY_FORCED_IDLE, KEY_SMALL_NEIGHBORS, KEY_REALTIME_LIMIT};

void put_record(struct encoder *file, enum record_type type, struct window times,
                struct encoder *payload)
{
    uint64_t span_ms = times.until_ms > times.since_ms ? times.until_ms - times.since_ms : 0;

    container_put_record(file, &(struct record){.type = type,
                                                .time_ms = times.since_ms,
                                                .span_ms = min_u64(span_ms, UINT32_MAX),
                                                .payload = payload->bytes,
                                                .size = payload->size});
    payload->size = 0;
}

void origin_encode(struct encoder *out, const struct origin *origin)
{
    encode_text(out, origin->host);
    encode_number(out, origin->machine);
    encode_number(out, origin->boot);
    encode_number(out, origin->run);
    encode_number(out, origin->sequence);
    encode_signed(out, origin->clock_offset_ms);
    encode_text(out, VERSION);
}

void origin_decode(struct decoder *in, struct origin *origin)
{
    decode_text(in, origin->host, sizeof(origin->host));
    origin->machine = decode_number(in);
    origin->boot = decode_number(in);
    origin->run = decode_number(in);
    origin->sequence = decode_number(in);
    origin->clock_offset_ms = decode_signed(in) % LAST_TIME_MS;
}

void identity_encode(struct encoder *out, const struct identity *identity)
{
    uint64_t role = COUNT_OF(role_keys) - 1, present = 0;

    while (role && role_keys[role] != identity->key)
        role--;
    for (int i = 0; i < LABEL_COUNT; i++)
        present |= (uint64_t)(identity->labels[i] != NULL) << i;
    encode_number(out, identity->kind);
    encode_number(out, role);
    encode_number(out, present);
    for (int i = 0; i < LABEL_COUNT; i++)
        if (identity->labels[i])
            encode_bytes(out, identity->labels[i], strlen(identity->labels[i]) + 1);
    encode_number(out, identity->level_count);
    for (size_t i = 0; i < identity->level_count; i++) {
        encode_number(out, identity->levels[i].weight);
        encode_number(out, identity->levels[i].period_us);
        encode_number(out, identity->levels[i].quota_us);
    }
    for (size_t i = 0; i < identity->level_count; i++)
        encode_number(out, identity->levels[i].flags | (uint64_t)identity->levels[i].burst_us << 8);
}

static void decode_labels(struct decoder *in, struct identity *draft)
{
    for (uint64_t left = decode_number(in); left && !in->failed; left &= left - 1) {
        int label = __builtin_ctzll(left);
        size_t length = strnlen((const char *)in->at, decoder_left(in));
        const uint8_t *text = decode_bytes(in, length + 1);

        if (label < LABEL_COUNT)
            draft->labels[label] = (const char *)text;
    }
}

const struct identity *identity_decode(struct decoder *in)
{
    struct identity draft = {.kind = (enum party_kind)min_u64(decode_number(in), KIND_UNKNOWN)};
    uint64_t role = decode_number(in);
    const struct identity *identity = NULL;

    decode_labels(in, &draft);
    draft.level_count = decode_count(in);
    struct cpu_settings *levels = allocate(draft.level_count, sizeof(*levels));
    for (size_t i = 0; i < draft.level_count; i++) {
        levels[i].weight = (uint32_t)decode_number(in);
        levels[i].period_us = (uint32_t)decode_number(in);
        levels[i].quota_us = decode_number(in);
    }
    for (size_t i = 0; i < draft.level_count && decoder_left(in); i++) {
        uint64_t more = decode_number(in);

        levels[i].flags = more & 0xff;
        levels[i].burst_us = (uint32_t)(more >> 8);
    }
    draft.levels = levels;
    if (!in->failed && draft.labels[LABEL_NAME]) {
        const char *path = draft.labels[LABEL_CGROUP];

        draft.key =
            role && role < COUNT_OF(role_keys)
                ? role_keys[role]
                : hash_string(hash_string(draft.kind, draft.labels[LABEL_NAME]), path ? path : "");
        identity = identity_new(&draft);
    }
    free(levels);
    return identity;
}

const struct identity *placeholder_identity(uint32_t number)
{
    static const struct {
        enum party_kind kind;
        const char *name;
    } placeholders[FIRST_NAMED_NUMBER] = {
        {KIND_UNKNOWN, "(name lost to damage)"},
        [NUMBER_SMALL_KERNEL] = {KIND_KERNEL, "(small kernel work)"},
        [NUMBER_UNLISTED] = {KIND_UNKNOWN, "(not listed)"},
    };

    if (number == NUMBER_SMALL_NEIGHBORS)
        return special_identity(KEY_SMALL_NEIGHBORS);
    return identity_new(&(struct identity){.key = KEY_PLACEHOLDERS + number,
                                           .kind = placeholders[number].kind,
                                           .labels[LABEL_NAME] = placeholders[number].name});
}

void incident_encode(struct encoder *out, const struct incident *incident,
                     uint32_t (*number_of)(void *context, const struct identity *identity),
                     void *context)
{
    encode_number(out, number_of(context, incident->victim));
    encode_number(out, (uint64_t)incident->start_wall_ns % NS_PER_MS);
    encode_number(out, incident_duration_ns(incident));
    encode_number(out, incident->ongoing);
    encode_number(out, incident->run_ns);
    encode_number(out, incident->internal_ns);
    encode_number(out, incident->external_ns);
    encode_number(out, incident->throttled_ns);
    encode_real(out, incident->baseline);
    encode_real(out, incident->threshold);
    encode_real(out, incident->peak_ratio);
    encode_number(out, incident->culprit_count);
    for (size_t i = 0; i < incident->culprit_count; i++) {
        const struct incident_culprit *culprit = &incident->culprits[i];

        encode_number(out,
                      (uint64_t)number_of(context, culprit->identity) << 1 | culprit->realtime);
        encode_number(out, culprit->ns);
    }
    encode_number(out, incident->handoff_ns);
    for (size_t i = 0; i < incident->culprit_count; i++)
        encode_number(out, incident->culprits[i].handoff_ns);
    encode_number(out, incident->kind);
    encode_number(out, incident->rule);
    encode_number(out, incident->is_usual | incident->cut_short << 1);
    encode_number(out, incident->longest_wait_ns);
    encode_number(out, (uint64_t)incident->worst_wall_ns);
    encode_number(out, incident->lost_ns);
    encode_number(out, incident->held_by ? number_of(context, incident->held_by) : 0);
    encode_real(out, incident->limit_cpus);
    encode_real(out, incident->lasts_above);
    encode_text(out, incident->capture);
}

/* Returns the number of `held_by`. */
static uint64_t decode_cause(struct decoder *in, struct incident *draft)
{
    draft->kind = (enum harm_kind)decode_at_most(in, HARM_KINDS - 1);
    draft->rule = (enum incident_rule)decode_at_most(in, INCIDENT_RULES - 1);
    uint64_t flags = decode_number(in);
    draft->is_usual = flags & 1;
    draft->cut_short = flags & 2;
    draft->longest_wait_ns = decode_number(in);
    draft->worst_wall_ns = (int64_t)decode_at_most(in, ns_of(LAST_TIME_MS));
    draft->lost_ns = decode_number(in);
    uint64_t held_by = decode_number(in);
    draft->limit_cpus = decode_real(in);
    draft->lasts_above = decode_real(in);
    decode_text(in, draft->capture, sizeof(draft->capture));
    /* A report opens it beside the recording, so it must lead nowhere else. */
    if (!text_is_all(draft->capture, HEX_DIGITS "TZ-.ptur"))
        draft->capture[0] = '\0';
    return held_by;
}

struct incident *incident_decode(const struct record *record,
                                 const struct identity *(*identity_of)(void *context, uint64_t),
                                 void *context)
{
    struct decoder in = decoder_of(record->payload, record->size);
    struct incident draft = {.victim = identity_of(context, decode_number(&in))};

    draft.start_wall_ns = ns_of(record->time_ms) + (int64_t)decode_at_most(&in, NS_PER_MS - 1);
    draft.end_wall_ns = draft.start_wall_ns +
                        (int64_t)decode_at_most(&in, ns_of(LAST_TIME_MS) - draft.start_wall_ns);
    draft.ongoing = decode_number(&in) & 1;
    draft.run_ns = decode_number(&in);
    draft.internal_ns = decode_number(&in);
    draft.external_ns = decode_number(&in);
    draft.throttled_ns = decode_number(&in);
    draft.baseline = decode_real(&in);
    draft.threshold = decode_real(&in);
    draft.peak_ratio = decode_real(&in);
    draft.culprit_count = decode_count(&in);
    draft.culprits = allocate(draft.culprit_count, sizeof(*draft.culprits));
    for (size_t i = 0; i < draft.culprit_count; i++) {
        uint64_t code = decode_number(&in);

        draft.culprits[i] = (struct incident_culprit){identity_of(context, code >> 1), code & 1,
                                                      .ns = decode_number(&in)};
    }
    draft.lacks_handoffs = !decoder_left(&in);
    if (!draft.lacks_handoffs) {
        draft.handoff_ns = decode_at_most(&in, draft.external_ns);
        for (size_t i = 0; i < draft.culprit_count; i++)
            draft.culprits[i].handoff_ns = decode_at_most(&in, draft.culprits[i].ns);
    }
    uint64_t held_by = decoder_left(&in) ? decode_cause(&in, &draft) : 0;
    draft.held_by = held_by ? identity_of(context, held_by) : NULL;

    struct incident *incident = in.failed ? NULL : incident_copy(&draft);
    free(draft.culprits);
    return incident;
}

void ranges_add(struct time_ranges *ranges, struct window more)
{
    struct window *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;

    if (!last || more.since_ms >= last->until_ms + SHORTEST_GAP_MS ||
        more.until_ms <= last->since_ms - SHORTEST_GAP_MS)
        LIST_ADD(ranges, more);
    else
        window_widen(last, more);
}

static int earliest_first(const void *left, const void *right)
{
    const struct window *a = left, *b = right;

    return (a->since_ms > b->since_ms) - (a->since_ms < b->since_ms);
}

void ranges_merge(struct time_ranges *ranges)
{
    size_t count = ranges->count;

    if (count < 2)
        return;
    qsort(ranges->items, count, sizeof(*ranges->items), earliest_first);
    ranges->count = 0;
    for (size_t i = 0; i < count; i++)
        ranges_add(ranges, ranges->items[i]);
}
