/* What a thread or a job is doing, for a signal handler. */
#include "api/job.h"
#include "engine/context.h"

static void write_place(char *text, size_t size, const chain_module *module, call_phase phase, const char *kernel,
                        const batch_slot *slot) {
    snprintf(text, size, "[%s] (module %s) in `%s`%s%s%s%s", module->name, module->plugin->name, phase_name(phase),
             kernel ? ", kernel " : "", kernel ? kernel : "", slot ? ", on " : "",
             slot ? name_events(slot->input).text : "");
}

bool cp_whereabouts(char *text, size_t size) {
    const cp_context *context = current_context();
    if (context)
        write_place(text, size, context->module, context->phase, context->kernel, context->slot);
    return context != NULL;
}

bool cp_job_activity(const cp_job *job, char *text, size_t size) {
    const job_run *run = &job->session.run;
    for (const batch_slot *slot = run->slots; slot && slot <= run->spare; slot++) {
        const chain_module *module = slot->producing;
        if (module) {
            write_place(text, size, module, IN_PRODUCE, slot->kernel, slot);
            return true;
        }
    }
    return false;
}
