#include "report/file_set.h"

#include "base/text.h"
#include "os/host_name.h"
#include "output/message.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_WARNINGS 20
#define MOST_LEVELS 64
#define CLOCK_SLACK_MS MS_PER_S
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct directory_walk {
    struct file_set *set;
    struct index directories; /* already entered, so that a loop of symlinks ends */
    unsigned depth;
};

static void warn_unreadable(struct file_set *set, const char *path, const char *reason)
{
    if (set->unreadable_count++ < MOST_WARNINGS)
        print_message("%s: %s", path, reason);
}

static void add_file(struct file_set *set, const char *path)
{
    struct file_info info;
    struct error error;

    if (file_info_read(&info, path, &error) < 0)
        warn_unreadable(set, path, error.text);
    else
        *APPEND(set->files, set->file_count, set->file_capacity) =
            (struct listed_file){.path = copy_string(path), .info = info};
}

static void add_directory(struct directory_walk *walk, const char *path, const struct stat *status)
{
    uint64_t key = hash_bytes(status->st_dev, &status->st_ino, sizeof(status->st_ino));

    if (index_put(&walk->directories, key)->number++)
        return;
    if (walk->depth == MOST_LEVELS) {
        warn_unreadable(walk->set, path, "more than 64 directories deep; name it directly");
        return;
    }

    DIR *directory = opendir(path);
    if (!directory) {
        warn_unreadable(walk->set, path,
                        errno == EACCES ? "permission denied; use sudo, or ask for a copy"
                                        : strerror(errno));
        return;
    }
    walk->depth++;
    for (const struct dirent *entry; (errno = 0, entry = readdir(directory));) {
        /* Copying tools keep their unfinished files, and macOS its metadata, under such names. */
        if (entry->d_name[0] == '.')
            continue;

        char *inner =
            format_string("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entry->d_name);
        struct stat inner_status;
        int cause = entry->d_type != DT_REG && stat(inner, &inner_status) < 0 ? errno : 0;
        if (entry->d_type != DT_REG && !cause && S_ISDIR(inner_status.st_mode))
            add_directory(walk, inner, &inner_status);
        else if (strcasestr(entry->d_name, RECORDING_SUFFIX))
            add_file(walk->set, inner);
        else if (cause && cause != ENOENT && cause != ELOOP) /* it may hold a whole host */
            warn_unreadable(walk->set, inner, strerror(cause));
        free(inner);
    }
    if (errno)
        warn_unreadable(walk->set, path, strerror(errno));
    walk->depth--;
    closedir(directory);
}

static int by_origin(const void *left, const void *right)
{
    const struct file_info *a = &((const struct listed_file *)left)->info;
    const struct file_info *b = &((const struct listed_file *)right)->info;
    const int orders[] = {
        strcmp(a->origin.host, b->origin.host),        ORDER(a->origin.machine, b->origin.machine),
        ORDER(a->times.since_ms, b->times.since_ms),   ORDER(a->origin.run, b->origin.run),
        ORDER(a->origin.sequence, b->origin.sequence), ORDER(b->size, a->size),
    };

    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static bool same_name(const struct listed_file *a, const struct listed_file *b)
{
    return strcmp(a->info.origin.host, b->info.origin.host) == 0;
}

/* A file with no machine id, as from a container, takes that of another with its host name. */
static void sort_files(struct file_set *set)
{
    struct listed_file *files = set->files;
    bool adopted = false;

    qsort(files, set->file_count, sizeof(*files), by_origin);
    for (size_t i = set->file_count - 1; i > 0; i--) {
        if (!files[i - 1].info.origin.machine && files[i].info.origin.machine &&
            same_name(&files[i - 1], &files[i])) {
            files[i - 1].info.origin.machine = files[i].info.origin.machine;
            adopted = true;
        }
    }
    if (adopted)
        qsort(files, set->file_count, sizeof(*files), by_origin);
}

static int64_t last_recorded_ms(struct listed_file *file)
{
    struct error error;

    if (!file->last_recorded_ms) {
        struct file_reader *reader = reader_open(file->path, false, &error);

        file->last_recorded_ms = reader ? reader_facts(reader)->middles.until_ms : -1;
        reader_close(reader);
    }
    return file->last_recorded_ms;
}

/* One machine is in one boot at a time. Each boot goes to the first clone that is free by then. */
static bool separate_clones(struct listed_file *files, size_t count)
{
    struct index last_files = {0}, clones = {0}; /* by boot */
    struct listed_file **ends = allocate(count, sizeof(*ends));
    size_t clone_count = 0;

    for (size_t i = 0; i < count; i++)
        index_put(&last_files, files[i].info.origin.boot | 1)->pointer = &files[i];
    for (struct listed_file *file = files; file < files + count; file++) {
        struct index_cell *clone = index_put(&clones, file->info.origin.boot | 1);
        int64_t since_ms = file->info.times.since_ms + CLOCK_SLACK_MS;

        if (!file->info.origin.boot)
            continue;
        if (!clone->number) {
            size_t at = 0;

            while (at < clone_count && ends[at]->info.times.until_ms > since_ms &&
                   last_recorded_ms(ends[at]) > since_ms)
                at++;
            clone_count += at == clone_count;
            ends[at] = index_pointer(&last_files, clone->key);
            clone->number = at + 1;
        }
        file->info.origin.machine += clone->number - 1;
    }
    index_free(&last_files);
    index_free(&clones);
    free(ends);
    return clone_count > 1;
}

static bool same_machine(const struct listed_file *a, const struct listed_file *b)
{
    return same_name(a, b) && a->info.origin.machine == b->info.origin.machine;
}

static void separate_all_clones(struct file_set *set)
{
    struct listed_file *end = set->files + set->file_count;
    bool found = false;

    for (struct listed_file *first = set->files, *next; first < end; first = next) {
        for (next = first + 1; next < end && same_machine(first, next);)
            next++;
        found |= separate_clones(first, (size_t)(next - first));
    }
    if (found)
        qsort(set->files, set->file_count, sizeof(*set->files), by_origin);
}

static bool is_wanted(const struct string_list *patterns, const char *host)
{
    for (size_t i = 0; i < patterns->count; i++)
        /* A node's name can be longer than a recording keeps. */
        if (strncmp(patterns->items[i], host, HOST_NAME_SIZE - 1) == 0 ||
            fnmatch(patterns->items[i], host, 0) == 0)
            return true;
    return !patterns->count;
}

/* by_origin() puts the longer copy first; the shorter was taken while the file still grew. */
static bool is_copy(const struct listed_file *a, const struct listed_file *b)
{
    return same_name(a, b) && a->info.times.since_ms == b->info.times.since_ms &&
           a->info.origin.run == b->info.origin.run &&
           a->info.origin.sequence == b->info.origin.sequence;
}

static void drop_unwanted(struct file_set *set, const struct string_list *hosts)
{
    size_t kept = 0;

    for (size_t i = 0; i < set->file_count; i++) {
        struct listed_file *file = &set->files[i];

        if ((kept && is_copy(&set->files[kept - 1], file)) ||
            !is_wanted(hosts, file->info.origin.host))
            free(file->path);
        else
            set->files[kept++] = *file;
    }
    set->file_count = kept;
}

static void group_by_host(struct file_set *set)
{
    unsigned namesakes = 0;

    for (size_t i = 0; i < set->file_count; i++) {
        struct listed_file *file = &set->files[i];
        bool namesake = i && same_name(file - 1, file);

        if (!namesake || file[-1].info.origin.machine != file->info.origin.machine) {
            struct host_files *host = APPEND(set->hosts, set->host_count, set->host_capacity);

            *host = (struct host_files){.files = file};
            namesakes = namesake ? namesakes + 1 : 1;
            if (namesake)
                snprintf(host->name, sizeof(host->name), "%.52s#%u", file->info.origin.host,
                         namesakes);
            else
                memcpy(host->name, file->info.origin.host, sizeof(host->name));
        }
        set->hosts[set->host_count - 1].file_count++;
    }
}

static int walk_paths(struct file_set *set, const struct string_list *paths, struct error *error)
{
    struct directory_walk walk = {.set = set};
    struct stat status;
    int result = 0;

    for (size_t i = 0; i < paths->count && result == 0; i++) {
        if (stat(paths->items[i], &status) < 0)
            result = fail(error, ERROR_FAILED, "%s: %s", paths->items[i], strerror(errno));
        else if (S_ISDIR(status.st_mode))
            add_directory(&walk, paths->items[i], &status);
        else if (paths->count == 1 || !text_ends_with(paths->items[i], CAPTURE_SUFFIX))
            add_file(set, paths->items[i]);
    }
    index_free(&walk.directories);
    if (set->unreadable_count > MOST_WARNINGS)
        print_message("%zu more could not be read", set->unreadable_count - MOST_WARNINGS);
    return result;
}

int file_set_load(struct file_set *set, const struct string_list *paths,
                  const struct string_list *hosts, struct error *error)
{
    *set = (struct file_set){0};
    if (walk_paths(set, paths, error) < 0)
        return -1;
    if (!set->file_count && set->unreadable_count)
        return fail(error, ERROR_BAD_INPUT, "no recording could be read");
    if (!set->file_count)
        return fail(error, ERROR_FAILED,
                    "no recordings (*" RECORDING_SUFFIX ") in %s; 'schedblame record' makes them",
                    paths->items[0]);
    sort_files(set);

    struct origin first = set->files[0].info.origin;
    drop_unwanted(set, hosts);
    if (!set->file_count)
        return fail(error, ERROR_FAILED, "no host matches '%.200s'; the first recorded is '%s'",
                    hosts->items[0], first.host);
    separate_all_clones(set);
    group_by_host(set);
    return 0;
}

void file_set_free(struct file_set *set)
{
    for (size_t i = 0; i < set->file_count; i++)
        free(set->files[i].path);
    for (size_t i = 0; i < set->host_count; i++)
        index_free(&set->hosts[i].shared_names);
    free(set->files);
    free(set->hosts);
}

struct host_files *file_set_host(const struct file_set *set, const char *name)
{
    for (size_t i = 0; i < set->host_count; i++)
        if (strcmp(set->hosts[i].name, name) == 0)
            return &set->hosts[i];
    return NULL;
}

/* It lies beside one of its host's recordings, which may have been copied to several places. */
char *host_find_capture(const struct host_files *host, const char *name)
{
    for (size_t i = 0; i < host->file_count; i++) {
        const char *recording = host->files[i].path, *slash = strrchr(recording, '/');
        char *path =
            format_string("%.*s%s", slash ? (int)(slash + 1 - recording) : 0, recording, name);

        if (stat(path, &(struct stat){0}) == 0)
            return path;
        free(path);
    }
    return NULL;
}

struct edge_finder {
    struct visitor visitor;
    struct window *extent;
};

static void extend(struct visitor *visitor, struct window recorded)
{
    recorded.since_ms = recorded.since_ms > 0 ? recorded.since_ms : 0;
    window_widen(((struct edge_finder *)visitor)->extent, recorded);
}

static void ignore_entry(struct visitor *visitor, const struct party_entry *entry)
{
    (void)visitor, (void)entry;
}

/* Record headers give only interval middles, so the first and last interval are decoded. */
static void extend_by_file(struct window *extent, const struct listed_file *file)
{
    struct edge_finder finder = {{.range = extend, .entry = ignore_entry}, extent};
    struct error error;
    struct file_reader *reader = reader_open(file->path, false, &error);
    struct window middles = reader ? reader_facts(reader)->middles : (struct window){0};

    if (middles.until_ms &&
        (middles.since_ms <= extent->since_ms || middles.until_ms + MS_PER_S > extent->until_ms)) {
        extend(&finder.visitor, middles);
        reader_visit(reader, (struct window){middles.since_ms, middles.since_ms + 1},
                     &finder.visitor);
        reader_visit(reader, (struct window){middles.until_ms - 1, middles.until_ms},
                     &finder.visitor);
    }
    free(finder.visitor.reader.entry.culprits);
    reader_close(reader);
}

struct window file_set_extent(const struct file_set *set)
{
    const struct listed_file *first = set->files, *last = set->files;
    const struct listed_file *end = set->files + set->file_count;

    for (const struct listed_file *file = set->files; file < end; file++) {
        first = file->info.times.since_ms < first->info.times.since_ms ? file : first;
        last = file->info.times.since_ms > last->info.times.since_ms ? file : last;
    }

    struct window extent = {first->info.times.since_ms, last->info.times.since_ms + 1};
    for (const struct listed_file *file = set->files; file < end; file++)
        if (file == first || file->info.times.until_ms > extent.until_ms)
            extend_by_file(&extent, file);
    return extent;
}

uint64_t file_set_bytes(const struct file_set *set, struct window window)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < set->file_count; i++)
        if (windows_overlap(set->files[i].info.times, window))
            bytes += set->files[i].info.size;
    return bytes;
}
