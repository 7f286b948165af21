#include "blame/event.h"

#include "base/text.h"

static struct tree *walked_tree(struct reducer *reducer, const struct blame_event *event)
{
    return event->walk.of_units ? &reducer->tasks.unit_tree : &reducer->tasks.cpu_tree;
}

static struct interval *cut(struct reducer *reducer, const struct blame_event *event)
{
    struct interval *interval = reducer_cut(reducer);

    text_copy(interval->host, sizeof(interval->host), event->cut.host);
    interval->end_wall_ns = event->cut.wall_ns;
    interval->knowledge |= event->cut.knowledge;
    interval->sample = event->cut.sample;
    return interval;
}

struct interval *blame_event_apply(struct reducer *reducer, const struct blame_event *event)
{
    switch (event->kind) {
    case BLAME_SET_ASIDE:
        reducer_set_aside(reducer, event->set_aside.cpu, event->set_aside.is_isolated,
                          event->set_aside.is_tickless);
        break;
    case BLAME_WALK_BEGIN:
        tree_begin_scan(walked_tree(reducer, event));
        break;
    case BLAME_WALK_CGROUP:
        tree_add_scanned(walked_tree(reducer, event), event->walk.id, event->walk.parent_id,
                         event->walk.name);
        break;
    case BLAME_WALK_END:
        tree_end_scan(walked_tree(reducer, event));
        break;
    case BLAME_RECORD:
        if (!task_map_take_record(&reducer->tasks, event->record.bytes, event->record.size))
            matrix_count_loss(&reducer->matrix, LOSS_MALFORMED, 1);
        break;
    case BLAME_BATCH:
        reducer_take_batch(reducer, event->batch.cpu, event->batch.batch, event->batch.end);
        break;
    case BLAME_SCAN:
        reducer_take_scan(reducer, event->scan.cpu, event->scan.scan, event->scan.now_ns);
        break;
    case BLAME_LOSS:
        matrix_count_loss(&reducer->matrix, event->loss.kind, event->loss.amount);
        break;
    case BLAME_EPOCH:
        reducer->tasks.epoch++;
        break;
    case BLAME_EXPIRE:
        task_map_expire(&reducer->tasks);
        break;
    case BLAME_CUT:
        return cut(reducer, event);
    case BLAME_WATCH:
        reducer_start_watching(reducer);
        break;
    default:
        break;
    }
    return NULL;
}

static void describe_tree(const struct tree *tree, bool of_units,
                          const struct blame_listener *listener)
{
    INDEX_FOR_EACH (cell, &tree->nodes) {
        uint32_t id = (uint32_t)cell->key;
        const char *name = tree_name(tree, id);

        if (name)
            blame_event_send(listener, &(struct blame_event){
                                           BLAME_WALK_CGROUP,
                                           .walk = {of_units, id, tree_parent(tree, id), name}});
    }
}

void blame_events_describe(const struct task_map *tasks, const struct blame_listener *listener)
{
    describe_tree(&tasks->cpu_tree, false, listener);
    describe_tree(&tasks->unit_tree, true, listener);
    INDEX_FOR_EACH (cell, &tasks->threads) {
        struct thread_record record = task_map_record(tasks, (uint32_t)cell->key);

        blame_event_send(listener,
                         &(struct blame_event){BLAME_RECORD, .record = {&record, sizeof(record)}});
    }
}

struct blame_event blame_batch_event(const struct reducer *reducer, uint32_t cpu,
                                     const union batch *batch, uint32_t end)
{
    uint64_t cursor = reducer_cursor(reducer, cpu);
    uint32_t from = cursor / BATCH_ENTRIES == batch->header.sequence ? cursor % BATCH_ENTRIES : 0;

    return (struct blame_event){BLAME_BATCH, .batch = {cpu, from, end, batch}};
}
