/* A wired job as plain structures. */
#include "api/job.h"

#include <string.h>

static const char *const *list_tables(const chain_module *module, cp_role role, cp_host_pool *pool, cp_error *error) {
    size_t count = 0;
    EACH (const chain_port, port, module->ports)
        count++;
    const char **names = cp_pool_alloc(pool, count + 1, sizeof *names, error), **next = names;
    EACH (const chain_port, port, names ? module->ports : NULL)
        if (port->role == role && !port->table->hidden)
            *next++ = port->table->name;
    return names;
}

/* `path` is the first of the module's paths, if it has any, and moves past them. */
static cp_module_info describe_module(job_session *session, const chain_module *module, const job_path **path,
                                      cp_error *error) {
    cp_host_pool *pool = &session->pool;
    const job_path *first = *path;
    while (*path < session->paths + session->path_count && (!(*path)->module || (*path)->module == module))
        ++*path;
    const char **writes = cp_pool_alloc(pool, 2 * (size_t)(*path - first) + 1, sizeof *writes, error), **next = writes;
    for (; writes && first < *path; first++)
        if (first->written) {
            *next++ = first->key;
            *next++ = first->path;
        }
    return (cp_module_info){module->name,
                            module->plugin,
                            list_tables(module, CP_ROLE_INPUT, pool, error),
                            list_tables(module, CP_ROLE_PRODUCT, pool, error),
                            list_tables(module, CP_ROLE_EXTENSION, pool, error),
                            writes,
                            module->section->library};
}

static cp_table_info describe_table(const job_chain *chain, const chain_table *table, cp_host_pool *pool,
                                    cp_error *error) {
    uint32_t count = 0, pairs = 0, end = table->maker->index + 1;
    EACH_COLUMN_OF (column, table) {
        count += !column->dropped;
        end = column->exported ? UINT32_MAX : (uint32_t)cp_most(end, column->end);
    }
    EACH (const chain_attribute, attribute, table->attributes)
        pairs++;
    cp_column *columns = cp_pool_alloc(pool, count, sizeof *columns, error);
    const char **references = cp_pool_alloc(pool, count, sizeof *references, error);
    const char **attributes = cp_pool_alloc(pool, 2 * pairs + 1, sizeof *attributes, error);
    const cp_table_info info = {table->name,
                                table->scratch ? NULL : find_main(table)->name,
                                table->maker->name,
                                end > module_count(chain) ? NULL : chain->modules[end - 1].name,
                                table->hidden || table->scratch,
                                {columns, count},
                                references,
                                attributes};
    EACH_COLUMN_OF (column, table)
        if (!column->dropped && !error->status) {
            *columns++ = column->declared;
            *references++ = column->refers_to;
        }
    EACH (const chain_attribute, attribute, error->status ? NULL : table->attributes) {
        *attributes++ = attribute->key;
        *attributes++ = attribute->text;
    }
    return info;
}

static cp_scan_info describe_scan(const scan_grid *scan, cp_host_pool *pool, cp_error *error) {
    const uint32_t axes = scan->axis_count;
    const char **keys = cp_pool_alloc(pool, axes, sizeof *keys, error);
    const char **values = cp_pool_alloc(pool, (size_t)axes * scan->points, sizeof *values, error);
    for (uint32_t a = 0; keys && values && a < axes; a++) {
        keys[a] = cp_pool_print(pool, error, "%s.%s", scan->axes[a].section->name, scan->axes[a].key);
        for (uint32_t point = 0; point < scan->points; point++)
            values[point * axes + a] = scan_value(scan, a, point);
    }
    return (cp_scan_info){axes, scan->points, keys, values};
}

int expect_wired(const cp_job *job, const char *function, cp_error *error) {
    if (job->session.stage == STAGE_OPEN && !cp_error_pass(error, &job->lasting))
        cp_error_set(error, CP_ERROR, "%s was called before cp_job_check or cp_job_start", function);
    return error->status;
}

const cp_description *cp_job_describe(cp_job *job) {
    job_session *session = &job->session;
    const job_chain *chain = &session->chain;
    cp_error error = {0};
    if (expect_wired(job, __func__, &error) || session->description) {
        job_answer(job, &error);
        return session->description;
    }
    cp_module_info *modules = cp_pool_alloc(&session->pool, module_count(chain), sizeof *modules, &error);
    cp_table_info *tables = cp_pool_alloc(&session->pool, chain->extent_count, sizeof *tables, &error);
    const job_path *path = session->paths;
    for (const chain_module *module = chain->modules; modules && module < chain->end; module++)
        modules[module->index] = describe_module(session, module, &path, &error);
    EACH (const chain_table, table, tables ? chain->tables : NULL)
        tables[table->extent - 1] = describe_table(chain, table, &session->pool, &error);
    const cp_description made = {modules,
                                 tables,
                                 chain->results,
                                 module_count(chain),
                                 chain->extent_count - 1,
                                 chain->result_count,
                                 describe_scan(&session->scan, &session->pool, &error),
                                 chain->detector->geometry};
    const cp_description *kept = cp_pool_copy(&session->pool, &made, sizeof made, &error);
    return session->description = job_answer(job, &error) ? NULL : kept;
}
