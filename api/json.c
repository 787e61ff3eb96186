#include "api/json.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

json_t *json_text(const char *text) {
    size_t left = strlen(text), room = left;
    char *valid = malloc(room + 1), *end = valid;
    iconv_t filter = iconv_open("UTF-8//IGNORE", "UTF-8");
    json_t *string = NULL;
    if ((intptr_t)filter != -1) {
        if (valid) {
            iconv(filter, (char **)&text, &left, &end, &room);
            string = json_stringn_nocheck(valid, (size_t)(end - valid));
        }
        iconv_close(filter);
    }
    free(valid);
    return string;
}

json_t *json_times(cp_times times) {
    json_t *list = json_array();
    for (const cp_module_time *module = times.modules; module < times.modules + times.count; module++) {
        json_t *parts = json_object();
        for (uint32_t i = 0; i < module->part_count; i++)
            json_object_set_new(parts, module->parts[i].name, json_real(module->parts[i].microseconds));
        json_array_append_new(list, json_pack("{so so sf so}", "name", json_text(module->section), "module",
                                              json_text(module->module), "us_per_event", module->microseconds, "parts",
                                              parts));
    }
    return list;
}

json_t *json_backend(const cp_report *report) {
    return json_pack("{ss ss so si si si}", "version", CP_VERSION, "backend", report->backend, "device",
                     json_text(report->device), "threads", report->threads, "streams", report->streams, "batch",
                     report->batch);
}

const char *json_finish(json_t *object, json_t *more, cp_host_pool *pool, cp_error *error) {
    char *text = json_object_update(object, more) == 0 ? json_dumps(object, JSON_INDENT(2) | JSON_STYLE) : NULL;
    const char *kept = text ? cp_pool_print(pool, error, "%s\n", text) : NULL;
    if (!text)
        cp_error_set(error, CP_ERROR, "there is not enough memory for the report");
    free(text);
    json_decref(object);
    json_decref(more);
    return kept;
}
