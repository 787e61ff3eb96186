/* Values that are built once for all who ask with the same key, and copies of constants on the device. */
#include "engine/constants.h"
#include "engine/context.h"

#include <stdlib.h>
#include <string.h>

typedef struct upload {
    const void *data;
    memory_block copy;
    struct upload *next;
} upload;

/* The arguments of cp_share. */
typedef struct value_recipe {
    const char *name;
    const void *key;
    size_t key_bytes, bytes;
    cp_builder build;
    const void *user;
} value_recipe;

typedef struct need {
    struct shared_value *value;
    struct need *next;
} need;

typedef struct shared_value {
    uint64_t digest;
    value_recipe recipe; /* with copies of the name and the key */
    bool on_device;
    pthread_mutex_t lock; /* held while it is built */
    void *value;          /* NULL until it is */
    holding kept;
    need *needs; /* what `build` asked for */
    atomic_bool wanted;
    struct shared_value *next;
} shared_value;

void holding_free(holding *held) {
    EACH (upload, one, held->uploads)
        block_free(&one->copy);
    held->uploads = NULL;
    cp_pool_free(&held->pool);
}

constant_store *store_new(run_interval interval, cp_error *error) {
    constant_store *store = malloc(sizeof *store);
    if (store)
        *store = (constant_store){interval, .lock = PTHREAD_MUTEX_INITIALIZER};
    else
        cp_error_set(error, CP_ERROR, "out of memory");
    return store;
}

void store_sweep(constant_store *store) {
    for (shared_value **at = &store->values, *one; (one = *at);) {
        if (atomic_exchange(&one->wanted, false)) {
            at = &one->next;
        } else {
            *at = one->next;
            holding_free(&one->kept);
        }
    }
}

void store_free(constant_store *store) {
    while (store && store->values)
        store_sweep(store);
    free(store);
}

uint64_t store_bytes(const constant_store *store) {
    uint64_t bytes = 0;
    EACH (const shared_value, one, store ? store->values : NULL)
        bytes += one->kept.pool.bytes;
    return bytes;
}

static void want(shared_value *value) {
    value->wanted = true;
    EACH (need, one, value->needs)
        want(one->value);
}

static bool uploads(const cp_context *context) {
    const cp_module *plugin = context->module->plugin;
    return context->device->calls->own_memory && plugin->produce && !(plugin->flags & CP_HOST_ONLY);
}

static bool same_recipe(const value_recipe *a, const value_recipe *b) {
    return (*a->name || *b->name ? strcmp(a->name, b->name) == 0 : a->build == b->build) && a->bytes == b->bytes &&
           a->key_bytes == b->key_bytes && (!a->key_bytes || memcmp(a->key, b->key, a->key_bytes) == 0);
}

static shared_value *find_or_add(constant_store *store, const value_recipe *recipe, bool on_device, cp_error *error) {
    const uint64_t digest = cp_digest(0, recipe->key, recipe->key_bytes);
    EACH (shared_value, one, store->values)
        if (one->digest == digest && one->on_device == on_device && same_recipe(&one->recipe, recipe))
            return one;
    shared_value made = {digest, *recipe, on_device, PTHREAD_MUTEX_INITIALIZER, .kept.pool.huge = true};
    made.next = store->values;
    made.recipe.name = cp_pool_print(&made.kept.pool, error, "%s", recipe->name);
    made.recipe.key = cp_pool_copy(&made.kept.pool, recipe->key, recipe->key_bytes, error);
    shared_value *added = cp_pool_alloc(&made.kept.pool, 1, sizeof made, error);
    if (!error->status)
        return store->values = memcpy(added, &made, sizeof made);
    holding_free(&made.kept);
    return NULL;
}

/* A value that failed to build is tried again by the next who asks. */
static void build_value(cp_context *context, constant_store *store, shared_value *shared, const value_recipe *recipe) {
    cp_context inner = {context->module, context->phase, context->error, &shared->kept, .device = context->device};
    inner.store = store;
    inner.building = shared;
    void *value = cp_alloc(&inner, 1, recipe->bytes);
    if (value && !leave(&inner, recipe->build(value, recipe->user, enter(&inner))))
        shared->value = value;
}

static int share(cp_context *context, constant_store *store, const value_recipe *recipe, bool on_device, void *value) {
    pthread_mutex_lock(&store->lock);
    shared_value *shared = context->error->status ? NULL : find_or_add(store, recipe, on_device, context->error);
    pthread_mutex_unlock(&store->lock);
    if (!shared)
        return context->error->status;
    pthread_mutex_lock(&shared->lock);
    if (!shared->value)
        build_value(context, store, shared, recipe);
    want(shared);
    pthread_mutex_unlock(&shared->lock);
    if (context->building) {
        const need one = {shared, context->building->needs};
        need *kept = cp_pool_copy(&context->kept->pool, &one, sizeof one, context->error);
        context->building->needs = kept ? kept : one.next;
    }
    if (!context->error->status)
        memcpy(value, shared->value, recipe->bytes);
    return context->error->status;
}

int cp_share(cp_context *context, const char *name, const void *key, size_t key_bytes, cp_builder build,
             const void *user, void *value, size_t bytes) {
    const value_recipe recipe = {name ? name : "", key, key_bytes, bytes, build, user};
    return allowed(context, IN_SETUP | IN_PREPARE, __func__)
               ? share(context, context->store, &recipe, uploads(context), value)
               : CP_ERROR;
}

typedef struct table_order {
    const char *name;
    cp_type type;
} table_order;

static int read_conditions(void *value, const void *user, cp_context *context) {
    const table_order *order = user;
    const detector *place = context->module->chain->detector;
    return place->read(place->user, order->name, context->store->interval.first_run, order->type, &context->kept->pool,
                       value, context->error);
}

int cp_get_conditions(cp_context *context, const char *name, cp_type type, cp_conditions *table) {
    const char *key = cp_pool_print(&context->temporary, context->error, "%s %s", cp_type_name(type), name);
    if (!allowed(context, IN_PREPARE, __func__) || !key)
        return CP_ERROR;
    const table_order order = {name, type};
    const value_recipe recipe = {"", key, strlen(key), sizeof *table, read_conditions, &order};
    return share(context, context->store, &recipe, false, table);
}

static int copy_to_device(void *value, const void *user, cp_context *context) {
    const device_copy *wanted = user;
    upload *made = cp_alloc(context, 1, sizeof *made);
    if (!made)
        return CP_ERROR;
    *made = (upload){wanted->from, .next = context->kept->uploads};
    context->kept->uploads = made;
    if (!block_reserve(&made->copy, context->device, DEVICE_MEMORY, wanted->bytes, context->error))
        device_move(context->device, made->copy.data, wanted->from, wanted->bytes, context->error);
    *(const void **)value = made->copy.data;
    return context->error->status;
}

static bool is_geometry(const cp_geometry *g, const void *data) {
    const void *const arrays[] = {g->id,        g->sampling, g->x,      g->y,      g->z,      g->eta,
                                  g->phi,       g->dx,       g->dy,     g->dz,     g->dr,     g->deta,
                                  g->dphi,      g->volume,   g->axis_x, g->axis_y, g->axis_z, g->link_offsets,
                                  g->link_cell, g->link_kind};
    for (size_t i = 0; i < CP_LENGTH(arrays); i++)
        if (arrays[i] == data)
            return true;
    return false;
}

static bool is_conditions(constant_store *store, const void *data) {
    bool found = false;
    pthread_mutex_lock(&store->lock);
    EACH (shared_value, one, store->values)
        if (one->recipe.build == read_conditions) {
            pthread_mutex_lock(&one->lock);
            found |= one->value && ((const cp_conditions *)one->value)->data == data;
            pthread_mutex_unlock(&one->lock);
        }
    pthread_mutex_unlock(&store->lock);
    return found;
}

/* Only the detector's arrays are known to all modules by one address. Any other copy lasts as the module's memory does.
 */
const void *cp_upload(cp_context *context, const void *data, size_t bytes) {
    if (!allowed(context, IN_SETUP | IN_PREPARE, __func__))
        return NULL;
    if (!data || !uploads(context))
        return data;
    const detector *place = context->module->chain->detector;
    const device_copy wanted = {NULL, data, bytes};
    const void *copy = NULL;
    const value_recipe recipe = {"", &wanted, sizeof wanted, sizeof copy, copy_to_device, &wanted};
    EACH (const upload, earlier, context->kept->uploads)
        if (earlier->data == data && earlier->copy.bytes >= bytes)
            return earlier->copy.data;
    if (place->geometry && is_geometry(place->geometry, data))
        share(context, place->lasting, &recipe, true, &copy);
    else if (is_conditions(context->store, data))
        share(context, context->store, &recipe, true, &copy);
    else
        copy_to_device(&copy, &wanted, context);
    return context->error->status ? NULL : copy;
}
