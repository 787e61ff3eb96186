/* Paths and patterns as jobs write them. Results belong to the config, and are NULL on failure. */
#ifndef CP_JOB_PATHS_H
#define CP_JOB_PATHS_H

#include "job/config.h"

/* Where `path` leads from `folder`. It may start with "calopipe:" or "~/"; "" and "-" stay as they are, and
 * "/dev/stdout" is "-". */
const char *cp_absolute_path(cp_config *config, const char *folder, const char *path, cp_error *error);
/* The folder that holds an absolute path. */
const char *cp_parent_folder(cp_config *config, const char *path, cp_error *error);
/* The files that a setting lists: the matches of each pattern in turn, in bytewise order. Each must match something,
 * and no file may come twice. */
int cp_expand_paths(cp_config *config, const cp_config_section *section, const cp_setting *setting, cp_words *paths,
                    cp_error *error);
/* Orders an array of strings by their bytes. */
void cp_sort_names(const char **names, size_t count);

#endif
