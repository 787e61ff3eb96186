/* Configures the modules in order, and then works out which columns are used, where and for how long. */
#include "engine/callback.h"
#include "engine/ports.h"

static int configure(cp_step *step) {
    const cp_module *module = step->module;
    for (const cp_port *port = module->ports; port->role != CP_ROLE_END; port++)
        if (cp_declare_port(step, port, module->ports, (cp_table *)((char *)step->state + port->offset)))
            return step->job->error.status;
    step->configured = true;
    if (!module->configure)
        return CP_OK;
    cp_context context = {.step = step, .phase = CP_IN_CONFIGURE, .error = &step->job->error, .pool = &step->pool};
    return cp_leave(&context, module->configure(step->state, cp_enter(&context)));
}

/* Whether an input's column is used. That of a copy depends on later steps, so those are looked at first. */
static bool is_wanted(const cp_handle *handle, uint32_t column) {
    const cp_field *copy = handle->copy ? handle->copy->fields[column] : NULL;
    return !handle->copy || (copy && (copy->used || !(copy->column.flags & CP_OPTIONAL)));
}

static void note_use(const cp_step *step, const cp_handle *handle, uint32_t column) {
    cp_field *field = handle->fields[column];
    const bool consumed = cp_is_consumed(step, handle);
    const bool optional = field->column.flags & CP_OPTIONAL;
    field->used |= handle->role == CP_ROLE_INPUT || handle->role == CP_ROLE_SCRATCH || consumed || !optional;
    field->required |= handle->required[column];
    field->exported |= consumed;
    if (step->module->produce)
        field->end_step = (uint32_t)cp_most(field->end_step, step->index + 1);
}

static int measure_field(cp_job *job, cp_field *field) {
    const cp_column *column = &field->column;
    const uint64_t bytes = (size_t)column->type <= CP_F64 ? (uint64_t)column->width * cp_type_size(column->type) : 0;
    if (bytes == 0 || bytes > CP_MAX_ROWS)
        return cp_config_fail(field->maker->section, NULL, &job->error, "gives %s.%s the impossible type %s[%u]",
                              field->table->name, column->name, cp_type_name(column->type), column->width);
    field->bytes = (uint32_t)bytes;
    if (cp_is_scalar(field)) {
        field->scalar_offset = job->scalar_bytes;
        job->scalar_bytes += cp_round_up(bytes, 16);
    }
    if (cp_is_fetched(field)) {
        field->end_step = job->step_count + 1;
        job->export_count++;
    }
    return CP_OK;
}

int cp_wire(cp_job *job) {
    job->extent_count = job->address_count = 1; /* the first of each stands for what is absent */
    for (uint32_t i = 0; i < job->step_count; i++)
        if (configure(&job->steps[i]))
            return job->error.status;
    job->field_at = cp_pool_alloc(&job->pool, job->address_count, sizeof(cp_field *), &job->error);
    job->absent = cp_pool_alloc(&job->pool, job->field_count, sizeof(bool), &job->error);
    if (job->error.status)
        return job->error.status;
    for (uint32_t s = job->step_count; s-- > 0;)
        CP_EACH (cp_handle, handle, job->steps[s].handles)
            for (uint32_t i = 0; i < handle->schema.count; i++)
                if ((job->field_at[handle->id.columns + i] = handle->fields[i]) && is_wanted(handle, i))
                    note_use(&job->steps[s], handle, i);
    CP_EACH (cp_field, field, job->fields)
        if (field->used && measure_field(job, field))
            break;
    return job->error.status;
}
