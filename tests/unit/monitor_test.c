/* The monitor's threads and sockets together, under the sanitizers and with no kernel tracer. */
#include "check.h"
#include "made_seconds.h"

#include "monitor/monitor.h"
#include "monitor/server.h"

#include <arpa/inet.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct sockaddr_in address;
static char page[1 << 16];

static void choose_free_port(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0);
    close(fd);
}

static int send_request(const char *request)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    CHECK_EQUAL(write(fd, request, strlen(request)), strlen(request));
    return fd;
}

static const char *ask(const char *request)
{
    FILE *answer = fdopen(send_request(request), "r");

    page[fread(page, 1, sizeof(page) - 1, answer)] = '\0';
    fclose(answer);
    return page;
}

static void await_metric(const char *line)
{
    for (int tries = 0; !strstr(ask("GET /metrics HTTP/1.1\r\n\r\n"), line) && tries < 6000;
         tries++)
        poll(NULL, 0, 10);
    CHECK_CONTAINS(page, line);
}

static void write_config(const char *text)
{
    FILE *file = fopen("conf", "w");

    fprintf(file, "listen = %u\nwarm-up = 3\n%s", ntohs(address.sin_port), text);
    CHECK_EQUAL(fclose(file), 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

TEST(an_incident_and_the_counters_outlive_reloads_and_idle_clients)
{
    char folder[] = "/tmp/monitor-XXXXXX", *argv[] = {"record", "-c", "conf"};
    struct record_settings *settings;
    struct error error;
    int idle[3 * SERVER_CLIENTS];

    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    choose_free_port();
    write_config("dir = first\ntextfile = a.prom\nmatch = victim\n");
    CHECK_EQUAL(record_settings_parse(NULL, 3, argv, &settings), OPTIONS_PARSED);
    struct monitor *monitor = monitor_open(settings, &error);
    CHECK(monitor);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        idle[i] = send_request(i % 2 ? "GET /metr" : "GET /metrics HTTP/1.1\r\n\r\n");
    CHECK_CONTAINS(ask("PUT /metrics HTTP/1.1\r\n\r\n"), "HTTP/1.1 405 ");

    for (unsigned second = 1; second <= 5; second++)
        monitor_add(monitor, second_of_contention(second, second <= 3 ? 0 : 500));
    await_metric("\nschedblame_measured_seconds_total 5.0");

    write_config("dir = second\ntextfile = missing/b.prom\n");
    monitor_reload(monitor);
    await_metric("\nschedblame_config_last_reload_successful 0\n");
    write_config("dir = second\ntextfile = b.prom\njson = true\nsample = 0.5\n");
    monitor_reload(monitor);
    await_metric("\nschedblame_config_last_reload_successful 1\n");
    CHECK(monitor_sample(monitor) == 0.5);
    CHECK(access("a.prom", F_OK) < 0 && access("b.prom", F_OK) == 0);

    monitor_add(monitor, second_of_contention(6, 500));
    await_metric("\nschedblame_measured_seconds_total 6.0");
    CHECK_CONTAINS(page, "\nschedblame_incidents_total 1\n");
    CHECK_CONTAINS(strstr(page, "\nschedblame_incident_external_seconds{"), "\"hog\"} 1.5000");
    CHECK(monitor_close(monitor, false));
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        close(idle[i]);
    CHECK_EQUAL(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}
