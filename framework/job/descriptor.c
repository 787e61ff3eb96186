#include "job/descriptor.h"

#include "job/modes.h"

#include <dlfcn.h>
#include <string.h>
#include <strings.h>

static int check_abi(const cp_module *exported, bool cuda, cp_error *error) {
    if (!exported)
        return cp_error_set(error, CP_BAD_JOB, "has no module descriptor; define one with CP_MODULE");
    if (exported->abi == 0)
        return cp_error_set(error, CP_BAD_JOB, "has a descriptor that does not start with CP_MODULE_HEAD");
    if (exported->abi != CP_ABI_VERSION)
        return cp_error_set(error, CP_BAD_JOB,
                            "was built for ABI version %u, and this calopipe has %d; rebuild this plugin",
                            exported->abi, CP_ABI_VERSION);
    if (exported->module_size != sizeof(cp_module) || exported->param_size != sizeof(cp_param) ||
        exported->port_size != sizeof(cp_port) || exported->column_size != sizeof(cp_column))
        return cp_error_set(error, CP_BAD_JOB,
                            "has structures of other sizes than calopipe's; rebuild it with the flags of calopipe.pc");
    if (exported->cuda != cuda)
        return cp_error_set(error, CP_BAD_JOB, "%s",
                            cuda ? "was not compiled by nvcc, so it has no build for the CUDA back end"
                                 : "was compiled by nvcc, so it must be called NAME.cuda.so");
    return CP_OK;
}

static size_t field_size(cp_param_type type) {
    static const size_t sizes[] = {[CP_PARAM_BOOL] = sizeof(bool),
                                   [CP_PARAM_INT] = sizeof(int64_t),
                                   [CP_PARAM_FLOAT] = sizeof(float),
                                   [CP_PARAM_DOUBLE] = sizeof(double),
                                   [CP_PARAM_NUMBERS] = sizeof(cp_numbers),
                                   [CP_PARAM_CHOICE] = sizeof(uint32_t),
                                   [CP_PARAM_TEXT] = sizeof(char *),
                                   [CP_PARAM_WORDS] = sizeof(cp_words),
                                   [CP_PARAM_PATH] = sizeof(char *),
                                   [CP_PARAM_PATHS] = sizeof(cp_words),
                                   [CP_PARAM_SAMPLINGS] = sizeof(cp_samplings)};
    return (size_t)type < CP_LENGTH(sizes) ? sizes[type] : 0;
}

/* Whether a pointer leads into a loaded library, as that of a string constant does. */
static bool is_constant(const void *address) {
    Dl_info place;
    return address && dladdr(address, &place) != 0;
}

static int check_params(const cp_module *module, cp_error *error) {
    for (const cp_param *param = module->params; param->name || param->type || param->offset; param++) {
        if (!is_constant(param->name) || !field_size(param->type))
            return cp_error_set(error, CP_BAD_JOB, "has parameters that do not end with CP_PARAMS_END");
        if (!param->unit || !param->help)
            return cp_error_set(error, CP_BAD_JOB, "has a parameter \"%s\" without a unit or help", param->name);
        if (param->offset + field_size(param->type) > module->state_size)
            return cp_error_set(error, CP_BAD_JOB, "has its parameter \"%s\" outside its state; set .state_size",
                                param->name);
        bool taken = strcasecmp(param->name, "module") == 0 || strcasecmp(param->name, "enabled") == 0;
        for (const cp_param *earlier = module->params; earlier < param; earlier++)
            taken |= strcasecmp(earlier->name, param->name) == 0;
        if (taken)
            return cp_error_set(error, CP_BAD_JOB, "has a parameter \"%s\", but that key is taken", param->name);
    }
    return CP_OK;
}

static int check_ports(const cp_module *module, cp_error *error) {
    for (const cp_port *port = module->ports; port->role; port++) {
        const long number = port - module->ports + 1;
        if (port->offset + sizeof(cp_table) > module->state_size)
            return cp_error_set(error, CP_BAD_JOB, "has its port %ld outside its state; set .state_size", number);
        if (port->role > CP_ROLE_SCRATCH || !port->suffix || (port->role != CP_ROLE_INPUT && !port->schema))
            return cp_error_set(error, CP_BAD_JOB, "has a port %ld without a known role, a suffix or a schema", number);
    }
    return CP_OK;
}

bool lists_word(const char *keys, const char *key) {
    const size_t length = strlen(key);
    for (const char *at = keys; at && (at = strstr(at, key)); at++)
        if ((at == keys || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

key_use descriptor_key_use(const cp_module *module, const cp_param *param) {
    if (lists_word(module->neutral, param->name))
        return KEY_NEUTRAL;
    if (param->type != CP_PARAM_PATH && param->type != CP_PARAM_PATHS)
        return KEY_COUNTS;
    const bool by_default = param->type == CP_PARAM_PATH && module->consume && only_consumes(module);
    return lists_word(module->writes, param->name) || (by_default && !lists_word(module->reads, param->name))
               ? KEY_WRITES
               : KEY_READS;
}

/* A misspelt key would let a job overwrite its input, or join parts that differ. */
static int check_key_list(const cp_module *module, const char *keys, cp_error *error) {
    for (size_t length; keys && *(keys += strspn(keys, " ")); keys += length) {
        const cp_param *param = module->params;
        length = strcspn(keys, " ");
        while (param->name && (strlen(param->name) != length || strncmp(param->name, keys, length) != 0))
            param++;
        if (!param->name)
            return cp_error_set(error, CP_BAD_JOB, "lists \"%.*s\" in .reads, .writes or .neutral, but has no such key",
                                (int)length, keys);
    }
    return CP_OK;
}

int descriptor_copy(const cp_module *exported, bool cuda, cp_module *module, cp_error *error) {
    static const cp_param no_params[] = {CP_PARAMS_END};
    static const cp_port no_ports[] = {CP_PORTS_END};
    static const char *const no_errors[] = {NULL};
    if (check_abi(exported, cuda, error))
        return error->status;
    *module = *exported;
    module->help = module->help ? module->help : "";
    module->params = module->params ? module->params : no_params;
    module->ports = module->ports ? module->ports : no_ports;
    module->errors = module->errors ? module->errors : no_errors;
    if (!module->name)
        return cp_error_set(error, CP_BAD_JOB, "has a descriptor without a .name");
    if (check_params(module, error) || check_key_list(module, module->reads, error) ||
        check_key_list(module, module->writes, error) || check_key_list(module, module->neutral, error))
        return error->status;
    return check_ports(module, error) ? error->status : modes_check_table(module, error);
}
