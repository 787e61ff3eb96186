/* The job's input files, opened as they are needed. */
#include "input.h"

#include <errno.h>
#include <string.h>

file_list *list_files(cp_context *context, cp_words paths) {
    file_list *list = cp_alloc(context, 1, sizeof *list);
    source_file *files = cp_alloc(context, paths.count, sizeof *files);
    if (!list || !files)
        return NULL;
    *list = (file_list){.files = files, .count = paths.count, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (source_file *file = files; file < files + paths.count; file++) {
        file->path = paths.word[file - files];
        if (stat(file->path, &file->status) != 0) {
            cp_fail(context, "%s: cannot open it: %s", file->path, strerror(errno));
            return NULL;
        }
    }
    return list;
}

static void close_file(source_file *file) {
    if (file->open)
        cp_file_close(file->open->file);
    file->open = NULL;
}

static void open_file(source_file *file, cp_error *error) {
    file->open = cp_event_file_skim(file->path, error);
    if (file->open &&
        (cp_has_changed(file->path, -1, &file->status) || (file->events && file->events != file->open->events))) {
        cp_file_fail(file->open->file, error, "it has changed since the job began");
        close_file(file);
    }
}

const cp_event_file *acquire_file(file_list *list, source_file *file, cp_error *error) {
    pthread_mutex_lock(&list->lock);
    if (!file->open)
        open_file(file, error);
    const cp_event_file *open = file->open;
    file->users += open != NULL;
    pthread_mutex_unlock(&list->lock);
    return open;
}

void release_file(file_list *list, source_file *file) {
    pthread_mutex_lock(&list->lock);
    bool kept = --file->users > 0;
    for (uint32_t i = 0; i < MOST_IDLE_FILES; i++)
        kept = kept || list->idle[i] == file;
    if (!kept) {
        source_file *oldest = list->idle[list->oldest_idle];
        if (oldest && !oldest->users)
            close_file(oldest);
        list->idle[list->oldest_idle] = file;
        list->oldest_idle = (list->oldest_idle + 1) % MOST_IDLE_FILES;
    }
    pthread_mutex_unlock(&list->lock);
}

void close_files(file_list *list) {
    for (uint32_t i = 0; list && i < list->count; i++)
        close_file(&list->files[i]);
}

source_file *find_file(const file_list *list, uint64_t position) {
    uint32_t low = 0;
    for (uint32_t high = list->count; low < high;) {
        const uint32_t middle = (low + high) / 2;
        if (list->files[middle].first + list->files[middle].events <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return &list->files[low];
}
