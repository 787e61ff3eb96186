#include "job/plugin.h"

#include "job/descriptor.h"
#include "job/install.h"
#include "job/paths.h"
#include "job/text.h"
#include <calopipe/tools.h>

#include <dirent.h>
#include <dlfcn.h>
#include <fenv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CPU_SUFFIX ".so"
#define CUDA_SUFFIX ".cuda.so"

static bool ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

static int search_path(cp_config *config, cp_words own, cp_words *folders, cp_error *error) {
    const char *variable = getenv("CALOPIPE_PLUGIN_PATH");
    char *list = cp_config_print(config, error, "%s", variable ? variable : "");
    const char **folder = list ? cp_config_alloc(config, own.count + strlen(list) + 1, sizeof(char *), error) : NULL;
    *folders = (cp_words){folder, 0};
    if (!folder)
        return error->status;
    for (uint32_t i = 0; i < own.count; i++)
        folder[folders->count++] = own.word[i];
    for (char *rest, *part = strtok_r(list, ":", &rest); part; part = strtok_r(NULL, ":", &rest))
        folder[folders->count++] = cp_absolute_path(config, config->folder, part, error);
    folder[folders->count++] = cp_install_folder(CP_INSTALL_PLUGINS);
    return error->status;
}

static int is_cpu_build(const struct dirent *entry) {
    return ends_with(entry->d_name, CPU_SUFFIX) && !ends_with(entry->d_name, CUDA_SUFFIX) && entry->d_name[0] != '.';
}

static void add_names(cp_config *config, const char *folder, cp_words *names, cp_error *error) {
    struct dirent **entries;
    const int found = scandir(folder, &entries, is_cpu_build, NULL);
    if (found < 0)
        return;
    const char **name = cp_config_alloc(config, names->count + (size_t)found, sizeof(char *), error);
    for (uint32_t i = 0; name && i < names->count; i++)
        name[i] = names->word[i];
    for (int i = 0; i < found; i++) {
        const char *file = entries[i]->d_name;
        if (name)
            name[names->count++] =
                cp_config_print(config, error, "%.*s", (int)(strlen(file) - strlen(CPU_SUFFIX)), file);
        free(entries[i]);
    }
    free(entries);
    names->word = name ? name : names->word;
}

int cp_plugin_names(cp_config *config, cp_words own, cp_words *names, cp_error *error) {
    cp_words folders, all = {NULL, 0};
    *names = all;
    search_path(config, own, &folders, error);
    for (uint32_t i = 0; i < folders.count && !error->status; i++)
        add_names(config, folders.word[i], &all, error);
    if (error->status || !all.count)
        return error->status;
    const char **name = (const char **)all.word;
    cp_sort_names(name, all.count);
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

static bool find_builds(cp_config *config, const char *folder, const char *name, builds *found, cp_error *error) {
    const size_t suffix = ends_with(name, CUDA_SUFFIX)  ? strlen(CUDA_SUFFIX)
                          : ends_with(name, CPU_SUFFIX) ? strlen(CPU_SUFFIX)
                                                        : 0;
    const char *file = cp_config_print(config, error, "%.*s" CPU_SUFFIX, (int)(strlen(name) - suffix), name);
    found->cpu = file ? cp_absolute_path(config, folder, file, error) : NULL;
    found->cuda = found->cpu ? cp_config_print(config, error, "%.*s" CUDA_SUFFIX,
                                               (int)(strlen(found->cpu) - strlen(CPU_SUFFIX)), found->cpu)
                             : NULL;
    return exists(found->cpu) || exists(found->cuda);
}

static int find_by_name(cp_config *config, const cp_config_section *section, const char *name, cp_words own,
                        builds *found, cp_error *error) {
    cp_words folders, names;
    if (search_path(config, own, &folders, error))
        return error->status;
    for (uint32_t i = 0; i < folders.count; i++)
        if (find_builds(config, folders.word[i], name, found, error))
            return error->status;
    const char *searched = cp_join_words(config, folders, error);
    if (!searched || cp_plugin_names(config, own, &names, error))
        return error->status;
    cp_suggestion nearest = {.wanted = name};
    for (uint32_t i = 0; i < names.count; i++)
        cp_suggest(&nearest, names.word[i]);
    return cp_config_fail(section, "module", error, "there is no module \"%.200s\" in the folders %.1000s%s", name,
                          searched, cp_suggestion_text(&nearest));
}

static int refuse_library(const cp_config_section *section, const char *path, const char *cause, cp_error *error) {
    static const char undefined[] = "undefined symbol: ";
    const char *symbol = strstr(cause, undefined);
    if (symbol)
        return cp_config_fail(section, "module", error, "%s has the unresolved symbol %s; link the library that has it",
                              path, symbol + strlen(undefined));
    if (strncmp(cause, path, strlen(path)) == 0)
        return cp_config_fail(section, "module", error, "%s is not a shared library for this machine%s", path,
                              cause + strlen(path));
    return cp_config_fail(section, "module", error, "%s needs a library that cannot be loaded: %s", path, cause);
}

static int open_build(cp_config *config, const cp_config_section *section, const char *path, bool cuda,
                      cp_plugin *plugin, cp_error *error) {
    fenv_t rounding; /* a library built with -Ofast turns on flush-to-zero as it loads */
    fegetenv(&rounding);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    fesetenv(&rounding);
    if (!library)
        return refuse_library(section, path, dlerror(), error);
    const cp_module *exported = dlsym(library, "cp_plugin_module");
    cp_module *module = cp_config_alloc(config, 1, sizeof *module, error);
    cp_error fault = {CP_OK, ""};
    if (!module)
        return error->status;
    if (cp_descriptor_copy(exported, cuda, module, &fault))
        return cp_config_fail(section, "module", error, "%s %s", path, fault.text);
    *plugin = (cp_plugin){module, path};
    return CP_OK;
}

static int open_for_back_end(cp_config *config, const cp_config_section *section, builds found, bool cuda,
                             cp_plugin *plugin, cp_error *error) {
    if (!exists(found.cpu) && !cuda)
        return cp_config_fail(section, "module", error, "%s has no build for the CPU back end: %s is missing",
                              found.cuda, found.cpu);
    if (exists(found.cpu)) {
        if (open_build(config, section, found.cpu, false, plugin, error))
            return error->status;
        if (!cuda || !plugin->module->produce || plugin->module->flags & CP_HOST_ONLY)
            return CP_OK;
    }
    if (!exists(found.cuda))
        return cp_config_fail(section, "module", error,
                              "%s has no build for the CUDA back end: build %s with nvcc, or use --backend cpu",
                              found.cpu, found.cuda);
    return open_build(config, section, found.cuda, true, plugin, error);
}

static int refuse_no_module(const cp_config_section *section, cp_error *error) {
    cp_suggestion job = {.wanted = section->name};
    cp_suggest(&job, "job");
    for (const cp_setting *setting = section->settings; setting; setting = setting->next) {
        cp_suggestion key = {.wanted = setting->key};
        cp_suggest(&key, "module");
        if (key.distance == 1 || key.distance == 2)
            return cp_config_fail(section, setting->key, error, "has no key \"%s\"%s", setting->key,
                                  cp_suggestion_text(&key));
    }
    return cp_config_fail(section, NULL, error, "needs a line module = NAME%s",
                          job.distance == 1 ? cp_suggestion_text(&job) : "");
}

int cp_plugin_load(cp_config *config, cp_config_section *section, cp_words folders, bool cuda, cp_plugin *plugin,
                   cp_error *error) {
    const char *name = cp_config_text(config, section, "module", error);
    if (!name)
        return refuse_no_module(section, error);
    cp_setting *setting = cp_config_get(section, "module");
    builds found = {NULL, NULL};
    if (strchr(name, '/') || ends_with(name, CPU_SUFFIX)) {
        if (!find_builds(config, setting->folder, name, &found, error))
            return cp_config_fail(section, "module", error, "there is no plugin %s", found.cpu ? found.cpu : name);
        setting->resolved = cp_quote(config, found.cpu, error);
    } else {
        find_by_name(config, section, name, folders, &found, error);
    }
    if (error->status || open_for_back_end(config, section, found, cuda, plugin, error))
        return error->status;
    section->module = plugin->module;
    return CP_OK;
}
