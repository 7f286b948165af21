#include "check.h"

#include "base/memory.h"
#include "workloads/formats.h"
#include "workloads/json_scan.h"

#include <stdlib.h>

/* From a copy with nothing after it, so that the sanitizer sees a read past the end. */
static const char *pick_a(const char *json)
{
    static char text[16];
    const struct json_field field = {{"a"}, text, sizeof(text)};
    size_t size = strlen(json);
    char *exact = memcpy(allocate(size, 1), json, size);
    bool is_valid = json_pick(exact, size, &field, 1);

    free(exact);
    return is_valid ? text : NULL;
}

TEST(only_the_key_at_the_right_depth_is_taken)
{
    CHECK_TEXT(pick_a("{\"b\": {\"a\": \"no\"}, \"a\": \"yes\", \"c\": [\"a\", -1.5e+3, null]}"),
               "yes");
    CHECK_TEXT(pick_a("{\"b\": \"\\\", \\\"a\\\": \\\"no\"}"), "");
    CHECK_TEXT(pick_a("{\"\\u0061\": \"yes\"}"), "yes");
}

TEST(escapes_are_decoded_and_never_end_a_name_early)
{
    CHECK_TEXT(pick_a("{\"a\": \"\\u00e9\\ud83d\\ude00\\n\\/\"}"), "\xc3\xa9\xf0\x9f\x98\x80\n/");
    CHECK_TEXT(pick_a("{\"a\": \"x\\u0000y\\ud83d\"}"), "x\xef\xbf\xbdy\xef\xbf\xbd");
}

TEST(what_is_not_json_is_refused)
{
    static const char *const bad[] = {
        "{\"a\": \"x\",}", "{\"a\" \"x\"}", "{a: 1}", "[01]", "[1.]", "[\"\\q\"]",
        "[\"\\u12",        "[\"\n\"]",      "[tru]",  "[]]",  "\"\\",
    };
    char *deep = allocate(100001, 1);

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_TEXT(pick_a(bad[i]), NULL);
    CHECK_TEXT(pick_a(memset(deep, '[', 100000)), NULL);
    free(deep);
}

TEST(a_snapshot_does_not_name_a_machine)
{
    static const char config[] = "cores: 2\n\n[before]\nname: old\n";
    struct found_names found;

    CHECK(parse_proxmox_config(config, strlen(config), &found));
    CHECK_TEXT(found.container, "");
}

static void count_listed(void *count, const char *id, const struct found_names *found)
{
    CHECK(id[0] && found->container[0]);
    ++*(int *)count;
}

TEST(no_damage_makes_a_parser_overrun)
{
    static names_parser *const parsers[] = {parse_containerd_bundle, parse_crio_bundle,
                                            parse_docker_config, parse_docker_pod_config,
                                            parse_proxmox_config};
    static const char *const samples[] = {
        "{\"Name\":\"/k8s_a_b_c_d_0\",\"Config\":{\"Image\":\"\\ud83d\\ude00\",\"Labels\":{}},"
        "\"annotations\":{\"io.kubernetes.cri-o.Name\":\"k8s_a_b_c_d_0\"},\"n\":[1e3,true]}",
        "[{\"id\":\"1\",\"names\":[\"a\"],\"metadata\":\"{\\\"image-name\\\":\\\"b\\\"}\"}]",
        "cores: 2\nname: 'a b'\n",
    };
    static const char marks[] = "\"\\{}[],:_u0\n\xff";
    uint64_t seed = 1;
    int listed = 0;

    for (int round = 0; round < 30000; round++) {
        const char *sample = samples[round % COUNT_OF(samples)];
        size_t size = round % 4 ? strlen(sample) : 1 + test_random(&seed) % strlen(sample);
        char *bytes = memcpy(allocate(size, 1), sample, size);
        struct found_names found;

        for (uint64_t left = test_random(&seed) % 3; left; left--)
            bytes[test_random(&seed) % size] = marks[test_random(&seed) % sizeof(marks)];
        for (size_t i = 0; i < COUNT_OF(parsers); i++)
            parsers[i](bytes, size, &found);
        parse_container_list(bytes, size, count_listed, &listed);
        free(bytes);
    }
    CHECK(listed > 1000);
}
