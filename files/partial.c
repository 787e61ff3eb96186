#include <calopipe/partial.h>

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int cp_partial_fail(const cp_partial *file, int failure, cp_error *error) {
    return cp_error_set(error, CP_ERROR, "%s: cannot write it: %s", file->path, strerror(failure));
}

/* Jobs on other machines may share our process number, so only O_EXCL makes the name our own. */
int cp_partial_open(cp_partial *file, const char *path, cp_error *error) {
    struct stat status;
    *file = (cp_partial){path, NULL, -1};
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return cp_error_set(error, CP_ERROR, "%s: cannot write it: that is a folder, a pipe or a device", path);
    for (unsigned long number = (unsigned long)getpid(); !error->status && !file->temporary; number++) {
        char *name;
        if (asprintf(&name, "%s.%lu.partial", path, number) < 0)
            return cp_partial_fail(file, ENOMEM, error);
        file->descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->descriptor < 0 && errno != EEXIST)
            cp_partial_fail(file, errno, error);
        if (file->descriptor < 0)
            free(name);
        else
            file->temporary = name;
    }
    return error->status;
}

/* So that the new name outlasts a power cut. Some file systems cannot do this, and the file is whole all the same. */
static void sync_folder(char *path) {
    const int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

int cp_partial_close(cp_partial *file, bool sync, cp_error *error) {
    if (!file->temporary)
        return error->status;
    if (!error->status && sync && fsync(file->descriptor) != 0)
        cp_partial_fail(file, errno, error);
    if (close(file->descriptor) != 0 || (!error->status && rename(file->temporary, file->path) != 0))
        cp_partial_fail(file, errno, error);
    if (error->status)
        unlink(file->temporary);
    else if (sync)
        sync_folder(file->temporary);
    free(file->temporary);
    *file = (cp_partial){file->path, NULL, -1};
    return error->status;
}

const char *cp_path_extension(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && dot > path && dot[-1] != '/' && !strchr(dot, '/') ? dot : path + strlen(path);
}

bool cp_same_file(const char *first, const char *second) {
    struct stat a, b;
    return stat(second, &b) == 0 && stat(first, &a) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
