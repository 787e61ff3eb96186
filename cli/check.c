/* calopipe check: wires the job without a GPU or an event, and prints the chain and the memory plan. */
#include "cli/commands.h"
#include "cli/job_line.h"

#include <calopipe/output.h>
#include <unistd.h>

static void print_tables(const char *verb, const char *const *names) {
    for (const char *const *name = names; *name; name++)
        printf("%s %s%s", name == names ? verb : ",", *name, name[1] ? "" : "\n");
}

static void print_chain(const cp_description *job) {
    puts("chain");
    for (const cp_module_info *module = job->modules; module < job->modules + job->module_count; module++) {
        printf("  [%s] %s%s\n", module->section, module->module->name,
               module->module->flags & CP_HOST_ONLY ? ", on the host" : "");
        print_tables("      reads  ", module->reads);
        print_tables("      makes  ", module->makes);
        print_tables("      extends", module->extends);
    }
}

static void print_plan(const cp_description *job, const cp_plan_info *plan) {
    printf("\nmemory plan for a typical event, on %s\n", plan->for_gpu ? "a GPU" : "the CPU");
    printf("  %-32s %10s %10s   %s\n", "table", "rows", "bytes", "lives");
    for (uint32_t i = 0; i < job->table_count; i++) {
        const cp_table_info *table = &job->tables[i];
        if (plan->bytes[i])
            printf("  %-32s %10u %10s   from %s to %s\n", table->name, plan->rows[i],
                   cp_format_size((double)plan->bytes[i]).text, table->maker,
                   table->last_reader ? table->last_reader : "the end");
    }
    printf("  %s for each event; sharing saves %s\n", cp_format_size((double)plan->event_bytes).text,
           cp_format_size((double)(plan->unshared_bytes - cp_least(plan->unshared_bytes, plan->event_bytes))).text);
    printf("  %s for a batch of %u; the limit is %s\n", cp_format_size((double)plan->event_bytes * plan->batch).text,
           plan->batch, cp_format_size((double)plan->memory_limit).text);
    printf("  %s of constants and %s of geometry come on top\n", cp_format_size((double)plan->constant_bytes).text,
           cp_format_size((double)plan->geometry_bytes).text);
}

/* Fails if an output would refuse the file that has its name. Whether parts may stay is for --resume to say. */
static void check_replacing(job_line *line, const cp_description *job) {
    for (const cp_module_info *module = job->modules; module < job->modules + job->module_count; module++) {
        cp_provenance next;
        if (*module->writes && module->module->format && access(module->writes[1], F_OK) == 0 &&
            !cp_job_provenance(line->job, module->section, &line->pool, &next, &line->error) && !cp_is_in_parts(&next))
            cp_check_replacing_piece(module->module->format, module->writes[1], &next, &line->error);
    }
}

static int check_job(job_line *line) {
    const cp_plan_info *plan = NULL;
    const cp_description *job = job_says(line, cp_job_check(line->job)) ? NULL : cp_job_describe(line->job);
    job_says(line, job ? cp_job_plan(line->job, &plan) : CP_ERROR);
    if (plan) {
        print_chain(job);
        print_plan(job, plan);
        if (!line->selection.force)
            check_replacing(line, job);
    }
    return line->error.status;
}

int cp_command_check(int argc, char **argv) {
    return with_job(argc, argv, COMMAND_CHECK, check_job);
}
