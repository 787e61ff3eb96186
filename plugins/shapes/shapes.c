/* shapes: the centre, axis, widths, layers and time of clusters whose members are hits with positions. */
#include <shapes/shapes.h>

static const cp_param params[] = {
    CP_FLOAT(shapes_state, log_weight_offset, "4.2", "", 0, 100,
             "A member's logarithmic weight is this plus the logarithm of its share of the energy, and at least 0."),
    CP_FLOAT(shapes_state, log_radius, "0", "mm", 0, CP_HUGE,
             "Unless it is 0, only members this near to the most energetic one have a logarithmic weight."),
    CP_PARAMS_END};

static const cp_port ports[] = {
    CP_INPUT(shapes_state, clusters, showers, "The clusters of hits. Clusters of cells take the module moments."),
    CP_INPUT_PART(shapes_state, members, "clusters", "_members", shares),
    CP_EXTENSION(shapes_state, shapes, "clusters", shape_columns, "the shapes"),
    CP_SCRATCH(shapes_state, spreads, spreads), CP_PORTS_END};

/* Takes the table that the members refer to, and leaves out the shapes for which it has no column. */
static int configure(void *state, cp_context *context) {
    shapes_state *const self = (shapes_state *)state;
    const char *const hits = cp_get_reference(context, self->members, CP_COLUMN(shares, hit));
    if (!hits)
        return cp_fail_key(context, "clusters", "\"%s\" does not say which table its column \"hit\" refers to",
                           cp_table_name(context, self->members));
    cp_table all;
    if (cp_open_table(context, "hits", hits, 0, &all)) /* so that the port below, with the same key, gets this table */
        return CP_BAD_JOB;
    for (uint32_t column = 0; column < cp_get_schema(context, all)->count; column++)
        cp_drop_column(context, all, column);
    const cp_port port = {CP_ROLE_INPUT, 0, "hits", "", NULL, &deposits_schema, 0, ""};
    if (cp_declare(context, &port, &self->hits))
        return CP_BAD_JOB;
    if (!cp_has_column(context, self->hits, CP_COLUMN(deposits, layer))) {
        cp_drop_column(context, self->shapes, CP_COLUMN(shape_columns, first_layer));
        cp_drop_column(context, self->shapes, CP_COLUMN(shape_columns, last_layer));
    }
    if (!cp_has_column(context, self->hits, CP_COLUMN(deposits, time))) {
        cp_drop_column(context, self->shapes, CP_COLUMN(shape_columns, time));
        cp_drop_column(context, self->shapes, CP_COLUMN(shape_columns, second_time));
    }
    return CP_OK;
}

static int size(const void *state, cp_context *context) {
    const shapes_state *const self = (const shapes_state *)state;
    cp_reserve(context, self->spreads, (uint64_t)cp_capacity(context, self->clusters) + 1);
    return CP_OK;
}

static int produce(const void *state, cp_context *context) {
    const shapes_state *const self = (const shapes_state *)state;
    const uint64_t clusters = cp_capacity(context, self->clusters);
    CP_LAUNCH(context, find_members, self, (uint64_t)cp_capacity(context, self->members) + 1);
    CP_LAUNCH(context, sum_members, self, CP_SUM_LANES * clusters);
    CP_LAUNCH(context, find_axes, self, clusters);
    return CP_OK;
}

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "shapes",
    .help = "Adds the centre, axis, widths, layers and time to clusters of hits. See docs/clue.md#shower-shapes.\n\n"
            "[shapes]\n"
            "module   = shapes\n"
            "clusters = clusters\n",
    .state_size = sizeof(shapes_state),
    .params = params,
    .ports = ports,
    .configure = configure,
    .size = size,
    .produce = produce};
