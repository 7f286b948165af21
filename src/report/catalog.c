#include "report/catalog.h"

#include "base/index.h"
#include "output/message.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_COMPLAINTS 20
#define MOST_LEVELS 64
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct search {
    struct catalog *catalog;
    struct index directories; /* those entered, so that a loop of links ends */
    unsigned depth;
};

static void complain(struct catalog *catalog, const char *path, const char *reason)
{
    if (catalog->unreadable_count++ < MOST_COMPLAINTS)
        print_message("%s: %s", path, reason);
}

static void add_file(struct catalog *catalog, const char *path)
{
    struct file_card card;
    struct error error;

    if (file_card_read(&card, path, &error) < 0)
        complain(catalog, path, error.text);
    else
        *APPEND(catalog->files, catalog->file_count, catalog->file_capacity) =
            (struct listed_file){.path = copy_string(path), .card = card};
}

static void add_directory(struct search *search, const char *path, const struct stat *status)
{
    uint64_t key = hash_bytes(status->st_dev, &status->st_ino, sizeof(status->st_ino));

    if (index_put(&search->directories, key)->number++)
        return;
    if (search->depth == MOST_LEVELS) {
        complain(search->catalog, path, "more than 64 directories deep; name it directly");
        return;
    }

    DIR *directory = opendir(path);
    if (!directory) {
        complain(search->catalog, path,
                 errno == EACCES ? "permission denied; use sudo, or ask for a copy"
                                 : strerror(errno));
        return;
    }
    search->depth++;
    for (const struct dirent *entry; (errno = 0, entry = readdir(directory));) {
        /* Copying tools keep their unfinished files, and macOS its metadata, under such names. */
        if (entry->d_name[0] == '.')
            continue;

        char *inner =
            format_string("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entry->d_name);
        struct stat inner_status;
        int cause = entry->d_type != DT_REG && stat(inner, &inner_status) < 0 ? errno : 0;
        if (entry->d_type != DT_REG && !cause && S_ISDIR(inner_status.st_mode))
            add_directory(search, inner, &inner_status);
        else if (strcasestr(entry->d_name, RECORDING_SUFFIX))
            add_file(search->catalog, inner);
        else if (cause && cause != ENOENT && cause != ELOOP) /* it may hold a whole host */
            complain(search->catalog, inner, strerror(cause));
        free(inner);
    }
    if (errno)
        complain(search->catalog, path, strerror(errno));
    search->depth--;
    closedir(directory);
}

static int by_origin(const void *left, const void *right)
{
    const struct file_card *a = &((const struct listed_file *)left)->card;
    const struct file_card *b = &((const struct listed_file *)right)->card;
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
    return strcmp(a->card.origin.host, b->card.origin.host) == 0;
}

/* A file that does not know its machine, as from a container, goes with others of its host name. */
static void sort_files(struct catalog *catalog)
{
    struct listed_file *files = catalog->files;
    bool adopted = false;

    qsort(files, catalog->file_count, sizeof(*files), by_origin);
    for (size_t i = catalog->file_count - 1; i > 0; i--) {
        if (!files[i - 1].card.origin.machine && files[i].card.origin.machine &&
            same_name(&files[i - 1], &files[i])) {
            files[i - 1].card.origin.machine = files[i].card.origin.machine;
            adopted = true;
        }
    }
    if (adopted)
        qsort(files, catalog->file_count, sizeof(*files), by_origin);
}

static bool is_wanted(const struct string_list *patterns, const char *host)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (strcmp(patterns->items[i], host) == 0 || fnmatch(patterns->items[i], host, 0) == 0)
            return true;
    return !patterns->count;
}

/* Of two copies of a file the longer comes first: the other was taken while it was being written.
 */
static bool is_copy(const struct listed_file *a, const struct listed_file *b)
{
    return same_name(a, b) && a->card.times.since_ms == b->card.times.since_ms &&
           a->card.origin.run == b->card.origin.run &&
           a->card.origin.sequence == b->card.origin.sequence;
}

static void drop_unwanted(struct catalog *catalog, const struct string_list *hosts)
{
    size_t kept = 0;

    for (size_t i = 0; i < catalog->file_count; i++) {
        struct listed_file *file = &catalog->files[i];

        if ((kept && is_copy(&catalog->files[kept - 1], file)) ||
            !is_wanted(hosts, file->card.origin.host))
            free(file->path);
        else
            catalog->files[kept++] = *file;
    }
    catalog->file_count = kept;
}

static void group_by_host(struct catalog *catalog)
{
    unsigned namesakes = 0;

    for (size_t i = 0; i < catalog->file_count; i++) {
        struct listed_file *file = &catalog->files[i];
        bool namesake = i && same_name(file - 1, file);

        if (!namesake || file[-1].card.origin.machine != file->card.origin.machine) {
            struct host *host = APPEND(catalog->hosts, catalog->host_count, catalog->host_capacity);

            *host = (struct host){.files = file};
            namesakes = namesake ? namesakes + 1 : 1;
            if (namesake)
                snprintf(host->name, sizeof(host->name), "%.52s#%u", file->card.origin.host,
                         namesakes);
            else
                memcpy(host->name, file->card.origin.host, sizeof(host->name));
        }
        catalog->hosts[catalog->host_count - 1].file_count++;
    }
}

static int search_paths(struct catalog *catalog, const struct string_list *paths,
                        struct error *error)
{
    struct search search = {.catalog = catalog};
    struct stat status;
    int result = 0;

    for (size_t i = 0; i < paths->count && result == 0; i++) {
        if (stat(paths->items[i], &status) < 0)
            result = fail(error, ERROR_FAILED, "%s: %s", paths->items[i], strerror(errno));
        else if (S_ISDIR(status.st_mode))
            add_directory(&search, paths->items[i], &status);
        else
            add_file(catalog, paths->items[i]);
    }
    index_free(&search.directories);
    if (catalog->unreadable_count > MOST_COMPLAINTS)
        print_message("%zu more could not be read", catalog->unreadable_count - MOST_COMPLAINTS);
    return result;
}

int catalog_build(struct catalog *catalog, const struct string_list *paths,
                  const struct string_list *hosts, struct error *error)
{
    *catalog = (struct catalog){0};
    if (search_paths(catalog, paths, error) < 0)
        return -1;
    if (!catalog->file_count && catalog->unreadable_count)
        return fail(error, ERROR_BAD_INPUT, "no recording could be read");
    if (!catalog->file_count)
        return fail(error, ERROR_FAILED,
                    "no recordings (*" RECORDING_SUFFIX ") in %s; 'schedblame record' makes them",
                    paths->items[0]);
    sort_files(catalog);

    struct origin first = catalog->files[0].card.origin;
    drop_unwanted(catalog, hosts);
    if (!catalog->file_count)
        return fail(error, ERROR_FAILED, "no host matches '%.200s'; the first recorded is '%s'",
                    hosts->items[0], first.host);
    group_by_host(catalog);
    return 0;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->file_count; i++)
        free(catalog->files[i].path);
    free(catalog->files);
    free(catalog->hosts);
}

struct edge_finder {
    struct visitor visitor;
    struct window *extent;
};

static void extend(struct visitor *visitor, struct window recorded)
{
    struct window *extent = ((struct edge_finder *)visitor)->extent;

    if (recorded.since_ms < extent->since_ms)
        extent->since_ms = recorded.since_ms > 0 ? recorded.since_ms : 0;
    if (recorded.until_ms > extent->until_ms)
        extent->until_ms = recorded.until_ms;
}

static void ignore_period(struct visitor *visitor, const struct interval *period)
{
    (void)visitor, (void)period;
}

static void ignore_entry(struct visitor *visitor, const struct entry *entry)
{
    (void)visitor, (void)entry;
}

/* Cards and record headers give only the middles of intervals, so those at the edges are read. */
static void extend_by_file(struct window *extent, const struct listed_file *file)
{
    struct edge_finder finder = {
        {.period = ignore_period, .stretch = extend, .entry = ignore_entry}, extent};
    struct error error;
    struct reader *reader = reader_open(file->path, false, &error);
    struct window middles = reader ? reader_facts(reader)->middles : (struct window){0};

    if (middles.until_ms &&
        (middles.since_ms <= extent->since_ms || middles.until_ms + MS_PER_S > extent->until_ms)) {
        extend(&finder.visitor, middles);
        reader_visit(reader, (struct window){middles.since_ms, middles.since_ms + 1},
                     &finder.visitor);
        reader_visit(reader, (struct window){middles.until_ms - 1, middles.until_ms},
                     &finder.visitor);
    }
    free(finder.visitor.sheet.entry.culprits);
    reader_close(reader);
}

struct window catalog_extent(const struct catalog *catalog)
{
    const struct listed_file *first = catalog->files, *last = catalog->files;
    const struct listed_file *end = catalog->files + catalog->file_count;

    for (const struct listed_file *file = catalog->files; file < end; file++) {
        first = file->card.times.since_ms < first->card.times.since_ms ? file : first;
        last = file->card.times.since_ms > last->card.times.since_ms ? file : last;
    }

    struct window extent = {first->card.times.since_ms, last->card.times.since_ms + 1};
    for (const struct listed_file *file = catalog->files; file < end; file++)
        if (file == first || file->card.times.until_ms > extent.until_ms)
            extend_by_file(&extent, file);
    return extent;
}

uint64_t catalog_bytes(const struct catalog *catalog, struct window window)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < catalog->file_count; i++)
        if (windows_overlap(catalog->files[i].card.times, window))
            bytes += catalog->files[i].card.size;
    return bytes;
}
