#include "api/scan.h"

#include "job/text.h"

#include <string.h>
#include <strings.h>

static int split_values(job_config *config, scan_axis *axis, const char *list, cp_error *error) {
    const job_setting setting = {.key = axis->key, .value = list};
    if (split_words(config, axis->section, &setting, ",", &axis->values, error))
        return error->status;
    const char **value = (const char **)axis->values.word;
    for (uint32_t i = 0; i < axis->values.count; i++)
        value[i] += strspn(value[i], BLANKS);
    if (!axis->values.count)
        return cp_error_set(error, CP_BAD_JOB, "--scan %s.%s has no values", axis->section->name, axis->key);
    return CP_OK;
}

int scan_add(job_config *config, scan_grid *scan, const char *assignment, cp_error *error) {
    const char *list;
    scan_axis axis = {.key = NULL};
    axis.section = config_target(config, assignment, &axis.key, &list, error);
    if (!axis.section || split_values(config, &axis, list, error))
        return error->status;
    const char *name = axis.section->name;
    for (uint32_t i = 0; i < scan->axis_count; i++)
        if (scan->axes[i].section == axis.section && strcasecmp(scan->axes[i].key, axis.key) == 0)
            return cp_error_set(error, CP_BAD_JOB, "--scan %s.%s is given twice", name, axis.key);
    const uint64_t points = (uint64_t)(scan->axis_count ? scan->points : 1) * axis.values.count;
    if (points > MAX_SCAN_POINTS || scan->axis_count == MAX_SCAN_AXES)
        return cp_error_set(error, CP_BAD_JOB, "a scan may have at most %d points and %d keys", MAX_SCAN_POINTS,
                            MAX_SCAN_AXES);
    scan->points = (uint32_t)points;
    scan->axes[scan->axis_count++] = axis;
    const job_setting like = {
        .place = "command line", .folder = config->folder, .layer = config->layer, .scanned = axis.values.count > 1};
    return config_set(config, axis.section, axis.key, axis.values.word[0], &like, error);
}

const char *scan_value(const scan_grid *scan, uint32_t axis, uint32_t point) {
    for (uint32_t later = axis + 1; later < scan->axis_count; later++)
        point /= scan->axes[later].values.count;
    return scan->axes[axis].values.word[point % scan->axes[axis].values.count];
}

/* In "0.3,0.5 GeV" the unit may be meant for one value or for both. */
static bool mixes_units(const scan_axis *axis, const cp_param *param) {
    bool with_unit = false, without_unit = false;
    for (uint32_t i = 0; i < axis->values.count; i++) {
        cp_quantity number;
        if (cp_parse_quantity(axis->values.word[i], param->unit, &number)) {
            with_unit |= number.has_unit;
            without_unit |= !number.has_unit && number.value != 0;
        }
    }
    return with_unit && without_unit;
}

static const char *obstacle(const job_chain *chain, const scan_axis *axis) {
    const cp_module *module = axis->section->module;
    if (!axis->section->enabled)
        return "its section is not enabled";
    if (axis->section == chain->config->sections || module->claim)
        return "all points share [job] and the source, so run separate jobs";
    const cp_param *param = module->params;
    while (param->name && strcasecmp(param->name, axis->key) != 0)
        param++;
    bool rewires = !param->name;
    EACH (const chain_port, port, module_of(chain, axis->section)->ports)
        rewires |= port->key && strcasecmp(port->key, axis->key) == 0;
    if (rewires)
        return "all points share one chain, so give the job a section for each choice";
    return mixes_units(axis, param) ? "give every value a unit, or none" : NULL;
}

int scan_check(const job_chain *chain, const scan_grid *scan, cp_error *error) {
    for (const scan_axis *axis = scan->axes; axis < scan->axes + scan->axis_count; axis++)
        if (obstacle(chain, axis))
            return cp_error_set(error, CP_BAD_JOB, "cannot scan %s.%s: %s", axis->section->name, axis->key,
                                obstacle(chain, axis));
    return CP_OK;
}
