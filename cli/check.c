/* calopipe check: wires the job without a GPU or an event, and prints the chain and the memory plan. */
#include "cli/commands.h"
#include "cli/job_line.h"
#include "engine/plan.h"

#include <inttypes.h>

static void print_handles(const cp_step *step, cp_role role, const char *verb) {
    bool any = false;
    CP_EACH (const cp_handle, handle, step->handles)
        if (handle->role == role && !handle->table->hidden) {
            printf("%s %s", any ? "," : verb, handle->table->name);
            any = true;
        }
    fputs(any ? "\n" : "", stdout);
}

static void print_chain(const cp_job *job) {
    puts("chain");
    for (const cp_step *step = job->steps; step < job->steps + job->step_count; step++) {
        printf("  [%s] %s%s\n", step->name, step->module->name,
               step->module->flags & CP_HOST_ONLY ? ", on the host" : "");
        print_handles(step, CP_ROLE_INPUT, "      reads  ");
        print_handles(step, CP_ROLE_PRODUCT, "      makes  ");
        print_handles(step, CP_ROLE_EXTENSION, "      extends");
    }
}

static const char *last_reader(const cp_job *job, const cp_rowset *table) {
    uint32_t end = table->maker->index + 1;
    for (const cp_field *field = table->fields; field; field = field->next_in_table)
        end = field->exported ? job->step_count + 1 : (uint32_t)cp_most(end, field->end_step);
    return end > job->step_count ? "the end" : job->steps[end - 1].name;
}

static void print_plan(const cp_job *job, const cp_plan *plan) {
    printf("\nmemory plan for a typical event, on %s\n", plan->for_card ? "a GPU" : "the CPU");
    printf("  %-32s %10s %10s   %s\n", "table", "rows", "bytes", "lives");
    CP_EACH (const cp_rowset, table, job->tables)
        if (cp_table_bytes(plan, table))
            printf("  %-32s %10u %10s   from %s to %s\n", table->name, plan->capacity[table->extent],
                   cp_format_size((double)cp_table_bytes(plan, table)).text, table->maker->name,
                   last_reader(job, table));
    const uint32_t batch = cp_plan_batch(job, plan, (uint64_t)job->settings.batch);
    printf("  %s for each event; sharing saves %s\n", cp_format_size((double)plan->bytes).text,
           cp_format_size((double)(plan->unshared_bytes - cp_least(plan->unshared_bytes, plan->bytes))).text);
    printf("  %s for a batch of %u; the limit is %s\n", cp_format_size((double)plan->bytes * batch).text, batch,
           cp_format_size((double)job->memory_limit).text);
}

static int check_job(const cp_job_line *line) {
    cp_job *job = line->job;
    cp_plan *plan = NULL;
    if (cp_job_start(job) || cp_plan_make(job, NULL, &plan, &job->error))
        return job->error.status;
    print_chain(job);
    print_plan(job, plan);
    if (!cp_plan_check(job, plan, 1, "a typical event", &job->error) && job->settings.batch)
        cp_plan_check(job, plan, (uint64_t)job->settings.batch, "a batch", &job->error);
    cp_plan_release(plan);
    return job->error.status;
}

int cp_command_check(int argc, char **argv) {
    return cp_with_job(argc, argv, CP_COMMAND_CHECK, check_job);
}
