/* A metric plugin for version 1 of Score-P's interface. Its metrics are `uid`, which is polled, and
 * `crash`. Built with -DCOLLECTS, it hands over three values at the end instead. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    char *name, *description;
    int mode, value_type, base;
    int64_t exponent;
    char *unit;
} Properties;

typedef struct {
    uint64_t timestamp, value;
} Pair;

typedef struct {
    uint32_t plugin_version;
    int run_per, sync;
    uint64_t delta_t;
    int32_t (*initialize)(void);
    void (*finalize)(void);
    Properties *(*get_event_info)(char *token);
    int32_t (*add_counter)(char *metric_name);
    uint64_t (*get_current_value)(int32_t id);
    bool (*get_optional_value)(int32_t id, uint64_t *value);
    void (*set_clock_function)(uint64_t (*clock_time)(void));
    uint64_t (*get_all_values)(int32_t id, Pair **list);
    void (*synchronize)(bool is_responsible, int mode);
    uint64_t reserved[92];
} Info;

enum { PER_HOST = 2, SYNC = 1, ASYNC = 3, ABSOLUTE_POINT = 4, UINT64 = 1, DECIMAL = 1 };

static uint64_t (*now)(void);

static void set_clock(uint64_t (*clock_time)(void)) { now = clock_time; }

static Properties *describe(char *token) {
    Properties *list = calloc(2, sizeof *list);
    *list = (Properties){strdup(token), "", ABSOLUTE_POINT, UINT64, DECIMAL, 1, "W"};
    return list;
}

static int32_t add(char *name) { return strcmp(name, "crash") == 0; }

static bool current(int32_t id, uint64_t *value) {
    id ? abort() : (void)(*value = getuid());
    return true;
}

static uint64_t collected(int32_t id, Pair **list) {
    *list = calloc(3, sizeof **list);
    for (uint64_t index = 0; index < 3; index++) {
        (*list)[index] = (Pair){now() - (300 - index) * 1000000, index + id};
    }
    return 3;
}

Info SCOREP_MetricPlugin_meter_get_info(void) {
    Info info = {1, PER_HOST, SYNC, .get_event_info = describe, .add_counter = add};
    info.get_optional_value = current, info.set_clock_function = set_clock;
    info.get_all_values = collected;
#ifdef COLLECTS
    info.sync = ASYNC;
#endif
    return info;
}
