#include "job/plugin.h"

#include "job/descriptor.h"
#include "job/paths.h"
#include "job/text.h"
#include <calopipe/install.h>
#include <calopipe/tools.h>

#include <dirent.h>
#include <dlfcn.h>
#include <fenv.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY_NAME "libcalopipe.so.0"
#define CPU_SUFFIX ".so"
#define CUDA_SUFFIX ".cuda.so"

static bool ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

static int search_path(job_config *config, cp_words own, cp_words *folders, cp_error *error) {
    const char *variable = getenv("CALOPIPE_PLUGIN_PATH");
    char *list = cp_pool_print(&config->pool, error, "%s", variable ? variable : "");
    const char **folder =
        list ? cp_pool_alloc(&config->pool, own.count + strlen(list) + 1, sizeof(char *), error) : NULL;
    *folders = (cp_words){folder, 0};
    if (!folder)
        return error->status;
    for (uint32_t i = 0; i < own.count; i++)
        folder[folders->count++] = own.word[i];
    for (char *rest, *part = strtok_r(list, ":", &rest); part; part = strtok_r(NULL, ":", &rest))
        folder[folders->count++] = absolute_path(config, config->folder, part, error);
    folder[folders->count++] = cp_install_folder(CP_INSTALL_PLUGINS);
    return error->status;
}

static int is_cpu_build(const struct dirent *entry) {
    return ends_with(entry->d_name, CPU_SUFFIX) && !ends_with(entry->d_name, CUDA_SUFFIX) && entry->d_name[0] != '.';
}

static void add_names(job_config *config, const char *folder, cp_words *names, cp_error *error) {
    struct dirent **entries;
    const int found = scandir(folder, &entries, is_cpu_build, NULL);
    if (found < 0)
        return;
    const char **name = cp_pool_alloc(&config->pool, names->count + (size_t)found, sizeof(char *), error);
    for (uint32_t i = 0; name && i < names->count; i++)
        name[i] = names->word[i];
    for (int i = 0; i < found; i++) {
        const char *file = entries[i]->d_name;
        if (name)
            name[names->count++] =
                cp_pool_print(&config->pool, error, "%.*s", (int)(strlen(file) - strlen(CPU_SUFFIX)), file);
        free(entries[i]);
    }
    free(entries);
    names->word = name ? name : names->word;
}

int plugin_names(job_config *config, cp_words own, cp_words *names, cp_error *error) {
    cp_words folders, all = {NULL, 0};
    *names = all;
    search_path(config, own, &folders, error);
    for (uint32_t i = 0; i < folders.count && !error->status; i++)
        add_names(config, folders.word[i], &all, error);
    if (error->status || !all.count)
        return error->status;
    const char **name = (const char **)all.word;
    sort_names(name, all.count);
    *names = (cp_words){name, 1};
    for (uint32_t i = 1; i < all.count; i++)
        if (strcmp(name[i], name[names->count - 1]) != 0)
            name[names->count++] = name[i];
    return CP_OK;
}

/* The two builds of a plugin, which need not exist. */
typedef struct builds {
    const char *cpu, *cuda;
} builds;

static bool exists(const char *path) {
    return path && access(path, F_OK) == 0;
}

static bool find_builds(job_config *config, const char *folder, const char *name, builds *found, cp_error *error) {
    const size_t suffix = ends_with(name, CUDA_SUFFIX)  ? strlen(CUDA_SUFFIX)
                          : ends_with(name, CPU_SUFFIX) ? strlen(CPU_SUFFIX)
                                                        : 0;
    const char *file = cp_pool_print(&config->pool, error, "%.*s" CPU_SUFFIX, (int)(strlen(name) - suffix), name);
    found->cpu = file ? absolute_path(config, folder, file, error) : NULL;
    found->cuda = found->cpu ? cp_pool_print(&config->pool, error, "%.*s" CUDA_SUFFIX,
                                             (int)(strlen(found->cpu) - strlen(CPU_SUFFIX)), found->cpu)
                             : NULL;
    return exists(found->cpu) || exists(found->cuda);
}

static int find_by_name(job_config *config, const job_section *section, const char *name, cp_words own, builds *found,
                        cp_error *error) {
    cp_words folders, names;
    if (search_path(config, own, &folders, error))
        return error->status;
    for (uint32_t i = 0; i < folders.count; i++)
        if (find_builds(config, folders.word[i], name, found, error))
            return error->status;
    const char *searched = join_words(config, folders, error);
    if (!searched || plugin_names(config, own, &names, error))
        return error->status;
    cp_suggestion nearest = {.wanted = name};
    for (uint32_t i = 0; i < names.count; i++)
        cp_suggest(&nearest, names.word[i]);
    return config_fail(section, "module", error, "there is no module \"%.200s\" in the folders %.1000s%s", name,
                       searched, cp_suggestion_text(&nearest));
}

static int refuse_library(const job_section *section, const char *path, const char *cause, cp_error *error) {
    static const char undefined[] = "undefined symbol: ";
    const char *symbol = strstr(cause, undefined);
    if (symbol)
        return config_fail(section, "module", error, "%s has the unresolved symbol %s; link the library that has it",
                           path, symbol + strlen(undefined));
    if (strncmp(cause, path, strlen(path)) == 0)
        return config_fail(section, "module", error, "%s is not a shared library for this machine%s", path,
                           cause + strlen(path));
    const bool outdated = strstr(cause, "libstdc++") && strstr(cause, "version");
    return config_fail(section, "module", error, "%s needs a library that cannot be loaded: %s%s", path, cause,
                       outdated ? "; this program has loaded an older libstdc++, so name the newer in LD_PRELOAD" : "");
}

/* A plugin that does not link libcalopipe takes its functions from the process, where RTLD_LOCAL has hidden them.
 * Showing them shows the library's own dependencies too, so it waits until a plugin needs it. */
static void *open_library(const char *path, char *cause, size_t size) {
    fenv_t rounding;                       /* a library built with -Ofast turns on flush-to-zero as it loads */
    struct sigaction handlers[SIGSYS + 1]; /* and some libraries take the signals for themselves */
    fegetenv(&rounding);
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &handlers[number]);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    snprintf(cause, size, "%s", library ? "" : dlerror());
    if (strstr(cause, "undefined symbol: cp_") && dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL) &&
        !(library = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        snprintf(cause, size, "%s", dlerror());
    fesetenv(&rounding);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != handlers[number].sa_handler)
            sigaction(number, &handlers[number], NULL);
    }
    return library;
}

static int open_build(job_config *config, const job_section *section, const char *path, bool cuda, job_plugin *plugin,
                      cp_error *error) {
    char cause[sizeof error->text];
    void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD); /* as after each cp_job_set */
    if (!library && !(library = open_library(path, cause, sizeof cause)))
        return refuse_library(section, path, cause, error);
    const cp_module *exported = dlsym(library, "cp_plugin_module");
    cp_module *module = cp_pool_alloc(&config->pool, 1, sizeof *module, error);
    cp_error fault = {CP_OK, ""};
    if (!module)
        return error->status;
    if (descriptor_copy(exported, cuda, module, &fault))
        return config_fail(section, "module", error, "%s %s", path, fault.text);
    *plugin = (job_plugin){module, path};
    return CP_OK;
}

static int open_for_back_end(job_config *config, const job_section *section, builds found, bool cuda,
                             job_plugin *plugin, cp_error *error) {
    if (!exists(found.cpu) && !cuda)
        return config_fail(section, "module", error, "%s has no build for the CPU back end: %s is missing", found.cuda,
                           found.cpu);
    if (exists(found.cpu)) {
        open_build(config, section, found.cpu, false, plugin, error);
        if (!plugin->module)
            return error->status;
        if (!cuda || !plugin->module->produce || plugin->module->flags & CP_HOST_ONLY)
            return CP_OK;
    }
    if (!exists(found.cuda))
        return config_fail(section, "module", error,
                           "%s has no build for the CUDA back end: build %s with nvcc, or use --backend cpu", found.cpu,
                           found.cuda);
    return open_build(config, section, found.cuda, true, plugin, error);
}

static int refuse_no_module(const job_section *section, cp_error *error) {
    cp_suggestion job = {.wanted = section->name};
    cp_suggest(&job, "job");
    for (const job_setting *setting = section->settings; setting; setting = setting->next) {
        cp_suggestion key = {.wanted = setting->key};
        cp_suggest(&key, "module");
        if (key.distance == 1 || key.distance == 2)
            return config_fail(section, setting->key, error, "has no key \"%s\"%s", setting->key,
                               cp_suggestion_text(&key));
    }
    return config_fail(section, NULL, error, "needs a line module = NAME%s",
                       job.distance == 1 ? cp_suggestion_text(&job) : "");
}

/* A scan asks for the same plugin at each of its points. */
typedef struct loaded_plugin {
    const char *name, *folder;
    bool cuda;
    builds found;
    job_plugin plugin;
    struct loaded_plugin *next;
} loaded_plugin;

static bool is_path(const char *name) {
    return strchr(name, '/') || ends_with(name, CPU_SUFFIX);
}

static const loaded_plugin *load(job_config *config, const job_section *section, loaded_plugin wanted, cp_words folders,
                                 cp_error *error) {
    EACH (const loaded_plugin, loaded, config->plugins)
        if (loaded->cuda == wanted.cuda && !strcmp(loaded->name, wanted.name) && !strcmp(loaded->folder, wanted.folder))
            return loaded;
    if (!is_path(wanted.name))
        find_by_name(config, section, wanted.name, folders, &wanted.found, error);
    else if (!find_builds(config, wanted.folder, wanted.name, &wanted.found, error))
        config_fail(section, "module", error, "there is no plugin %s",
                    wanted.found.cpu ? wanted.found.cpu : wanted.name);
    if (error->status || open_for_back_end(config, section, wanted.found, wanted.cuda, &wanted.plugin, error))
        return NULL;
    wanted.next = config->plugins;
    return config->plugins = cp_pool_copy(&config->pool, &wanted, sizeof wanted, error);
}

/* The ending of the section's first file, such as ".dat", or NULL. A URL's options do not count. */
static const char *ending_of_file(job_config *config, const job_section *section, const cp_module *module,
                                  cp_error *error) {
    const cp_param *param = module->params;
    while (param->name && descriptor_key_use(module, param) != (module->claim ? KEY_READS : KEY_WRITES))
        param++;
    const job_setting *setting = param->name ? config_get(section, param->name) : NULL;
    const char *value = setting ? config_text(config, section, param->name, &(cp_error){0}) : NULL;
    cp_words matches = {NULL, 0}; /* a pattern that matches nothing is refused later, if the section is used at all */
    if (value && param->type == CP_PARAM_PATHS)
        expand_paths(config, section, setting, &matches, &(cp_error){0});
    char *name = value ? cp_pool_print(&config->pool, error, "%s", matches.count ? matches.word[0] : value) : NULL;
    if (name && is_url(name))
        name[strcspn(name, "?#")] = '\0';
    return name && strrchr(name, '.') && !strchr(strrchr(name, '.'), '/') ? strrchr(name, '.') : NULL;
}

/* The module of the same role whose format has the section's file, or else `named`. A module that does not load is
 * passed over, unless it is called after the ending. */
static const loaded_plugin *match_format(job_config *config, const job_section *section, const loaded_plugin *named,
                                         cp_words folders, cp_error *error) {
    const cp_module *module = named->plugin.module;
    const char *role = module->endings ? strrchr(module->name, '_') : NULL;
    const char *ending = role ? ending_of_file(config, section, module, error) : NULL;
    cp_words names;
    if (!ending || lists_word(module->endings, ending) || plugin_names(config, folders, &names, error))
        return error->status ? NULL : named;
    const char *namesake = cp_pool_print(&config->pool, error, "%s%s", ending + 1, role);
    for (uint32_t i = 0; i < names.count && !error->status; i++) {
        const loaded_plugin wanted = {names.word[i], named->folder, .cuda = named->cuda};
        cp_error *report = strcmp(wanted.name, namesake) == 0 ? error : &(cp_error){0};
        const loaded_plugin *other =
            ends_with(wanted.name, role) ? load(config, section, wanted, folders, report) : NULL;
        if (other && lists_word(other->plugin.module->endings, ending))
            return other;
    }
    return error->status ? NULL : named;
}

int plugin_load(job_config *config, job_section *section, cp_words folders, bool cuda, job_plugin *plugin,
                cp_error *error) {
    const char *name = config_text(config, section, "module", error);
    if (!name)
        return refuse_no_module(section, error);
    job_setting *setting = config_get(section, "module");
    const loaded_plugin *loaded =
        load(config, section, (loaded_plugin){name, setting->folder, .cuda = cuda}, folders, error);
    if (loaded && !is_path(name) && (loaded = match_format(config, section, loaded, folders, error)))
        setting->resolved = quote(config, loaded->name, error);
    if (!loaded)
        return error->status;
    const char *cpu = loaded->found.cpu, *installed = cp_install_folder(CP_INSTALL_PLUGINS);
    if (is_path(name)) {
        setting->resolved = quote(config, cpu, error);
        setting->use = KEY_READS;
    }
    if (strncmp(cpu, installed, strlen(installed)) != 0 || cpu + strlen(installed) != strrchr(cpu, '/'))
        section->library = exists(cpu) ? cpu : loaded->found.cuda;
    *plugin = loaded->plugin;
    section->module = plugin->module;
    return error->status;
}
