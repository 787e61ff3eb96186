/* The life of a job: it is opened, told what to do, started, finished and closed. */
#include "api/job.h"

#include <stdlib.h>
#include <string.h>

static int apply(job_config *config, const char *const *overrides, cp_error *error) {
    for (; overrides && *overrides && !error->status; overrides++)
        config_override(config, *overrides, error);
    return error->status;
}

static int open_job(const char *path, const char *text, const char *const *overrides, cp_job **opened) {
    IN_OWN_MANNERS;
    cp_job *job = *opened = calloc(1, sizeof *job);
    if (!job)
        return CP_ERROR;
    job->order.selection = (cp_selection)CP_ALL_EVENTS;
    job->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (path)
        config_read(path, &job->order.config, &job->lasting);
    else
        config_parse("the job's text", text, strlen(text), &job->order.config, &job->lasting);
    if (apply(job->order.config, overrides, &job->lasting)) {
        config_free(job->order.config);
        job->order.config = NULL;
    }
    return job->lasting.status;
}

int cp_job_open(const char *path, const char *const *overrides, cp_job **job) {
    return open_job(path, "", overrides, job);
}

int cp_job_open_text(const char *text, const char *const *overrides, cp_job **job) {
    return open_job(NULL, text, overrides, job);
}

int job_expect(cp_job *job, bool started, const char *function, cp_error *error) {
    const job_stage stage = job->session.stage;
    lock_briefly(&job->lock);
    cp_error_pass(error, &job->lasting);
    pthread_mutex_unlock(&job->lock);
    if ((stage == STAGE_STARTED) != started || stage == STAGE_FINISHED)
        cp_error_set(error, CP_ERROR, "%s was called %s", function,
                     stage == STAGE_FINISHED ? "after cp_job_finish"
                     : started               ? "before cp_job_start"
                                             : "after cp_job_start");
    return error->status;
}

int job_answer(cp_job *job, const cp_error *error) {
    if (error->status)
        job->latest = *error;
    return error->status;
}

/* Whether the order may change. What cp_job_check found then no longer holds. */
static bool may_change(cp_job *job, const char *function, cp_error *error) {
    if (!job_expect(job, false, function, error))
        session_close(job);
    return !error->status;
}

void cp_job_on_warning(cp_job *job, void (*warn)(void *user, const char *text), void *user) {
    job->order.warn = warn;
    job->order.warn_user = user;
}

void cp_job_on_progress(cp_job *job, void (*progress)(void *user, uint64_t done, uint64_t total), void *user) {
    job->order.progress = progress;
    job->order.progress_user = user;
}

int cp_job_folder(cp_job *job, const char *folder) {
    cp_error error = {0};
    job_config *config = job->order.config;
    if (*folder != '/')
        cp_error_set(&error, CP_ERROR, "cp_job_folder needs an absolute path, not \"%s\"", folder);
    const char *copy = may_change(job, __func__, &error) ? cp_pool_print(&config->pool, &error, "%s", folder) : NULL;
    EACH (const job_section, section, copy ? config->sections : NULL)
        EACH (job_setting, setting, section->settings)
            if (setting->folder == config->folder)
                setting->folder = copy;
    if (copy)
        config->folder = copy;
    return job_answer(job, &error);
}

int cp_job_geometry(cp_job *job, const cp_geometry *geometry) {
    IN_OWN_MANNERS;
    cp_error error = {0};
    if (may_change(job, __func__, &error))
        site_take_geometry(&job->site, geometry, &error);
    return job_answer(job, &error);
}

int cp_job_conditions(cp_job *job, const char *name, uint32_t first_run, const cp_array *table, const char *unit) {
    IN_OWN_MANNERS;
    cp_error error = {0};
    if (may_change(job, __func__, &error))
        site_take_conditions(&job->site, name, first_run, table, unit ? unit : "", &error);
    return job_answer(job, &error);
}

static int add_table(cp_job *job, own_table **list, const char *name, cp_schema schema, const char *function) {
    cp_error error = {0};
    cp_host_pool *pool = &job->order.table_pool;
    own_table *table = may_change(job, function, &error) ? cp_pool_alloc(pool, 1, sizeof *table, &error) : NULL;
    cp_column *columns = table ? cp_pool_copy(pool, schema.columns, schema.count * sizeof *columns, &error) : NULL;
    if (!columns)
        return job_answer(job, &error);
    for (cp_column *column = columns; column < columns + schema.count; column++) {
        column->name = cp_pool_print(pool, &error, "%s", column->name);
        column->unit = cp_pool_print(pool, &error, "%s", column->unit ? column->unit : "");
        column->help = "";
    }
    *table = (own_table){cp_pool_print(pool, &error, "%s", name), {columns, schema.count}, NULL};
    while (*list)
        list = &(*list)->next;
    *list = error.status ? NULL : table;
    return job_answer(job, &error);
}

int cp_job_feed(cp_job *job, const char *table, const cp_schema *schema) {
    return add_table(job, &job->order.fed, table, *schema, __func__);
}

int cp_job_attribute(cp_job *job, const char *table, const char *key, const char *text) {
    cp_error error = {0};
    cp_host_pool *pool = &job->order.table_pool;
    own_table *fed = job->order.fed;
    while (fed && strcmp(fed->name, table) != 0)
        fed = fed->next;
    if (!fed)
        cp_error_set(&error, CP_ERROR, "cp_job_attribute needs the table \"%s\" from cp_job_feed", table);
    text_list *pair = fed && may_change(job, __func__, &error) ? cp_pool_alloc(pool, 2, sizeof *pair, &error) : NULL;
    if (pair) {
        pair[0] = (text_list){cp_pool_print(pool, &error, "%s", key), pair + 1};
        pair[1] = (text_list){cp_pool_print(pool, &error, "%s", text), fed->attributes};
        fed->attributes = error.status ? fed->attributes : pair;
    }
    return job_answer(job, &error);
}

int cp_job_keep(cp_job *job, const char *table) {
    return add_table(job, &job->order.kept, table, (cp_schema){NULL, 0}, __func__);
}

int cp_job_forget_tables(cp_job *job) {
    cp_error error = {0};
    if (may_change(job, __func__, &error)) {
        job->order.fed = job->order.kept = NULL;
        cp_pool_free(&job->order.table_pool);
    }
    return job_answer(job, &error);
}

int cp_job_scan(cp_job *job, const char *axis) {
    cp_error error = {0};
    text_list **end = &job->order.axes;
    while (*end)
        end = &(*end)->next;
    const text_list entry = {cp_pool_print(&job->order.pool, &error, "%s", axis), NULL};
    if (may_change(job, __func__, &error))
        *end = cp_pool_copy(&job->order.pool, &entry, sizeof entry, &error);
    return job_answer(job, &error);
}

int cp_job_dump(cp_job *job, const char *section) {
    cp_error error = {0};
    if (may_change(job, __func__, &error))
        job->order.dump = cp_pool_print(&job->order.pool, &error, "%s", section);
    return job_answer(job, &error);
}

int cp_job_select(cp_job *job, const cp_selection *selection) {
    cp_error error = {0};
    if (selection->shard >= selection->shards)
        cp_error_set(&error, CP_BAD_JOB, "cp_job_select needs `shard` below `shards`; start from CP_ALL_EVENTS");
    if (may_change(job, __func__, &error))
        job->order.selection = *selection;
    return job_answer(job, &error);
}

int cp_job_check(cp_job *job) {
    IN_OWN_MANNERS;
    cp_error error = {0};
    if (may_change(job, __func__, &error) && session_open(job, TO_CHECK, &error))
        session_close(job);
    return job_answer(job, &error);
}

int cp_job_start(cp_job *job) {
    IN_OWN_MANNERS;
    cp_error error = {0};
    if (may_change(job, __func__, &error) && session_open(job, TO_RUN, &error)) {
        session_close(job);
        job->lasting = error;
    }
    return job_answer(job, &error);
}

static int check_nothing_is_lost(const cp_job *job, const char *function, cp_error *error) {
    const job_session *session = &job->session;
    const bool holds_events =
        session->stage == STAGE_STARTED && session->run.counts.events && !job->lasting.status && !job->owner.stopping;
    for (size_t i = 0; holds_events && i < session->path_count; i++)
        if (session->paths[i].written)
            return cp_error_set(error, CP_ERROR, "%s would discard the events in %s; call cp_job_finish first",
                                function, session->paths[i].path);
    return job->order.config ? CP_OK : cp_error_pass(error, &job->lasting);
}

static void forget_pushes(job_pushes *pushes) {
    pushes->count = 0;
    cp_pool_free(&pushes->pool);
}

static void go_back(cp_job *job) {
    session_close(job);
    forget_pushes(&job->pushes);
    job->owner.stopping = false;
    job->lasting.status = job->latest.status = CP_OK;
}

int cp_job_reset(cp_job *job) {
    IN_OWN_MANNERS;
    cp_error error = {0};
    if (!check_nothing_is_lost(job, __func__, &error))
        go_back(job);
    return job_answer(job, &error);
}

int cp_job_set(cp_job *job, const char *const *overrides) {
    IN_OWN_MANNERS;
    cp_error error = {0};
    job_config *config = check_nothing_is_lost(job, __func__, &error) ? NULL : config_copy(job->order.config, &error);
    const job_stage stage = job->session.stage;
    if (config)
        config->layer++;
    if (config && !apply(config, overrides, &error)) {
        job_config *old = job->order.config;
        job->order.config = config;
        go_back(job);
        if (stage >= STAGE_STARTED && session_open(job, TO_RUN, &error)) {
            session_close(job);
            job->order.config = old;
            if (stage == STAGE_STARTED && session_open(job, TO_RUN, &job->lasting))
                session_close(job);
        } else {
            config = old;
        }
    }
    config_free(config);
    return job_answer(job, &error);
}

int cp_job_finish(cp_job *job) {
    IN_OWN_MANNERS;
    job_session *session = &job->session;
    cp_error error = {0};
    if (!job_expect(job, true, __func__, &error)) {
        run_stop(&session->run);
        session->stage = STAGE_FINISHED;
        if (chain_finish(&session->chain, true, &error))
            job->lasting = error;
        session->ended = cp_now();
    }
    return job_answer(job, &error);
}

void cp_job_stop(cp_job *job) {
    job->owner.stopping = true;
}

const char *cp_job_error(const cp_job *job) {
    return !job                  ? "out of memory"
           : job->lasting.status ? job->lasting.text
           : job->latest.status  ? job->latest.text
                                 : "";
}

int cp_job_status(const cp_job *job) {
    return !job ? CP_ERROR : job->lasting.status ? job->lasting.status : job->latest.status;
}

void cp_job_close(cp_job *job) {
    if (!job)
        return;
    IN_OWN_MANNERS;
    session_close(job);
    site_close(&job->site);
    forget_pushes(&job->pushes);
    free(job->pushes.events);
    cp_events_release(job->pushes.result);
    config_free(job->order.config);
    cp_pool_free(&job->order.pool);
    cp_pool_free(&job->order.table_pool);
    free(job);
}
