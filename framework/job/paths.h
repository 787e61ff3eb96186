/* Paths and patterns as jobs write them. Results belong to the config, and are NULL on failure. */
#ifndef JOB_PATHS_H
#define JOB_PATHS_H

#include "job/config.h"

/* Whether it starts with SCHEME://, and so is no file of this machine. */
bool is_url(const char *path);
/* Where `path` leads from `folder`. It may start with "calopipe:" or "~/"; "", "-" and a URL stay as they are, and
 * "/dev/stdout" is "-". */
const char *absolute_path(job_config *config, const char *folder, const char *path, cp_error *error);
/* The folder that holds an absolute path. */
const char *parent_folder(job_config *config, const char *path, cp_error *error);
/* The files that a setting lists: the matches of each pattern in turn, in bytewise order. Each must match something,
 * and no file may come twice. */
int expand_paths(job_config *config, const job_section *section, const job_setting *setting, cp_words *paths,
                 cp_error *error);
/* Orders an array of strings by their bytes. */
void sort_names(const char **names, size_t count);

#endif
