#include "base/memory.h"
#include "loader/object.h"
#include "loader/system.h"
#include "os/cpus.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t padded(uint32_t size)
{
    return ((uint64_t)size + 7) / 8 * 8;
}

static int create(const struct map *map)
{
    union bpf_attr attributes;

    bpf_copy_name(bpf_clear(&attributes)->map_name, map->name);
    attributes.map_type = map->def.type;
    attributes.key_size = map->def.key_size;
    attributes.value_size = map->def.value_size;
    attributes.max_entries = map->def.entries;
    attributes.map_flags = map->def.flags;
    return bpf_call(BPF_MAP_CREATE, &attributes);
}

int map_create(struct map *map, struct error *error)
{
    if (map->def.type == BPF_MAP_TYPE_PERF_EVENT_ARRAY && !map->def.entries) {
        int cpus = cpus_possible(error);
        if (cpus < 0)
            return -1;
        map->def.entries = cpus;
    }
    int fd = create(map);
    if (fd == -EINVAL && map->def.flags & BPF_F_MMAPABLE) {
        map->def.flags &= ~BPF_F_MMAPABLE;
        fd = create(map);
    }
    if (fd < 0)
        return fail_request(error, REQUEST_BPF_MEMORY, -fd, "create BPF map", map->name);
    map->fd = fd;
    return 0;
}

static size_t array_bytes(const struct map *map)
{
    return padded(map->def.value_size) * map->def.entries;
}

void map_destroy(struct map *map)
{
    if (map->memory)
        munmap(map->memory, array_bytes(map));
    if (map->fd >= 0)
        close(map->fd);
}

static int call_on_element(enum bpf_cmd command, const struct map *map, const void *key,
                           const void *value)
{
    union bpf_attr attributes;

    bpf_clear(&attributes)->map_fd = map->fd;
    attributes.key = (uintptr_t)key;
    attributes.value = (uintptr_t)value;

    int status = bpf_call(command, &attributes);
    bool may_be_full = command == BPF_MAP_UPDATE_ELEM && map->def.type != BPF_MAP_TYPE_ARRAY;
    if (status < 0 && status != -ENOENT && !may_be_full)
        ((struct map *)map)->failure = -status;
    return status;
}

int object_check_maps(const struct object *object, struct error *error)
{
    for (size_t i = 0; i < object->map_count; i++)
        if (object->maps[i].failure)
            return fail(error, ERROR_FAILED, "cannot use BPF map %s: %s; try again",
                        object->maps[i].name, strerror(object->maps[i].failure));
    return 0;
}

int map_lookup(const struct map *map, const void *key, void *value)
{
    return call_on_element(BPF_MAP_LOOKUP_ELEM, map, key, value);
}

int map_update(const struct map *map, const void *key, const void *value)
{
    return call_on_element(BPF_MAP_UPDATE_ELEM, map, key, value);
}

int map_delete(const struct map *map, const void *key)
{
    return call_on_element(BPF_MAP_DELETE_ELEM, map, key, NULL);
}

int map_next_key(const struct map *map, const void *key, void *next)
{
    return call_on_element(BPF_MAP_GET_NEXT_KEY, map, key, next);
}

static int lowest_first(const void *left, const void *right)
{
    int64_t difference = (int64_t)(*(const uint64_t *)left - *(const uint64_t *)right);

    return (difference > 0) - (difference < 0);
}

bool map_drain(const struct map *map, rings_reader *reader, void *context)
{
    uint64_t *keys = NULL;
    size_t count = 0, capacity = 0;

    for (uint64_t key;
         count < map->def.entries && map_next_key(map, count ? &key : NULL, &key) == 0;)
        *APPEND(keys, count, capacity) = key;
    if (!count)
        return false;
    void *value = allocate(1, map->def.value_size);
    qsort(keys, count, sizeof(*keys), lowest_first);
    for (size_t i = 0; i < count; i++)
        if (map_lookup(map, &keys[i], value) == 0 && map_delete(map, &keys[i]) == 0)
            reader(context, -1, value, map->def.value_size);
    free(value);
    free(keys);
    return count == map->def.entries;
}

const void *map_memory(struct map *map)
{
    if (!map->memory && map->def.flags & BPF_F_MMAPABLE) {
        void *memory = mmap(NULL, array_bytes(map), PROT_READ, MAP_SHARED, map->fd, 0);
        map->memory = memory == MAP_FAILED ? NULL : memory;
    }
    return map->memory;
}

uint32_t map_entries(const struct map *map)
{
    return map->def.entries;
}
