/* Writes a file so that no other is lost. Python's writing.py follows the same rules. */
#include <calopipe/partial.h>

#include <calopipe/tools.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { LONGEST_NAME = 230, HASH_DIGITS = 8, MODE_BITS = 07777 };

int cp_partial_fail(const cp_partial *file, int failure, cp_error *error) {
    return cp_error_set(error, CP_ERROR, "%s: cannot write it: %s", file->path, strerror(failure));
}

static const char *name_of(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* PATH.ENDING, for free(). A name that would be too long is cut short, and ends in its hash. */
static char *beside(const char *path, const char *ending) {
    const char *name = name_of(path);
    char *text;
    const int length = strlen(name) <= LONGEST_NAME
                           ? asprintf(&text, "%s.%s", path, ending)
                           : asprintf(&text, "%.*s%08x.%s", (int)(name - path) + LONGEST_NAME - HASH_DIGITS, path,
                                      libdeflate_crc32(0, name, strlen(name)), ending);
    return length < 0 ? NULL : text;
}

/* Alike for processes that can see each other's numbers: those of one boot of a machine, in one container. */
static uint32_t machine_key(void) {
    char text[3][HOST_NAME_MAX + 1] = {""};
    const int boot = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    const bool known = read(boot, text[0], HOST_NAME_MAX) > 0 &&
                       readlink("/proc/self/ns/pid", text[1], HOST_NAME_MAX) > 0 &&
                       gethostname(text[2], HOST_NAME_MAX) == 0;
    if (boot >= 0)
        close(boot);
    return known ? libdeflate_crc32(0, text, sizeof text) : (uint32_t)(uint64_t)(cp_now() * 1e9);
}

int cp_partial_open(cp_partial *file, const char *path, cp_error *error) {
    struct stat status;
    *file = (cp_partial){path, NULL, -1};
    const bool exists = !error->status && stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return cp_error_set(error, CP_ERROR, "%s: cannot write it: that is a folder, a pipe or a device", path);
    for (uint32_t key = machine_key(); !error->status && !file->temporary; key++) {
        cp_short_text ending;
        snprintf(ending.text, sizeof ending.text, "%08x-%d.partial", key, (int)getpid());
        char *name = beside(path, ending.text);
        if (name)
            file->descriptor =
                open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, exists ? (status.st_mode & 0777) | 0600 : 0666);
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
    struct stat older;
    if (stat(file->path, &older) == 0) /* some file systems have no modes, so this may fail */
        fchmod(file->descriptor, older.st_mode & MODE_BITS);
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

/* Removes the partial files of the output and its parts whose writers ran on this machine and are gone. The lock does
 * not show that a writer is gone: on some file systems it holds within one machine only. */
static void remove_leftovers(const char *path) {
    const char *own = name_of(path);
    const size_t stem = cp_least((size_t)(cp_path_extension(own) - own), LONGEST_NAME - HASH_DIGITS);
    char name[PATH_MAX], key[sizeof(cp_short_text)];
    snprintf(name, sizeof name, "%.*s.", (int)(own - path), path);
    const int key_length = snprintf(key, sizeof key, ".%08x-", machine_key());
    DIR *folder = opendir(name);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char *rest = strncmp(entry->d_name, own, stem) == 0 ? strstr(entry->d_name + stem, key) : NULL;
        const long process = rest ? strtol(rest + key_length, &rest, 10) : 0;
        if (process > 0 && strcmp(rest, ".partial") == 0 && kill((pid_t)process, 0) != 0 && errno == ESRCH)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    if (folder)
        closedir(folder);
}

/* The holder removes the lock file at its end, so a lock counts only if the file still has its name. */
int cp_lock_output(cp_lock *lock, const char *path, cp_error *error) {
    char *name = beside(path, "lock");
    *lock = (cp_lock){NULL, -1};
    while (!error->status && !lock->path) {
        struct stat held, named;
        const int descriptor = name ? open(name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666) : -1;
        if (descriptor < 0 || fstat(descriptor, &held) != 0)
            cp_partial_fail(&(cp_partial){.path = path}, errno, error);
        else if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
            cp_error_set(error, CP_ERROR, "%s: a job that is still running writes it", path);
        else if (stat(name, &named) == 0 && named.st_ino == held.st_ino)
            *lock = (cp_lock){name, descriptor};
        if (!lock->path && descriptor >= 0)
            close(descriptor);
    }
    if (lock->path)
        remove_leftovers(path);
    else
        free(name);
    return error->status;
}

void cp_unlock_output(cp_lock *lock) {
    if (!lock->path)
        return;
    if (lseek(lock->descriptor, 0, SEEK_END) == 0) /* otherwise it is a user's file of that name */
        unlink(lock->path);
    close(lock->descriptor);
    free(lock->path);
    lock->path = NULL;
}

int cp_check_replacing(const char *path, const char *objection, cp_error *error) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return error->status;
    if (!(status.st_mode & 0222) || access(path, W_OK) != 0) /* the superuser has access to all */
        objection = "it is write-protected";
    else if (!status.st_size || !objection)
        return error->status;
    return cp_error_set(error, CP_BAD_JOB, "will not replace %s: %s; choose another name, or add --force", path,
                        objection);
}

const char *cp_path_extension(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && dot > path && dot[-1] != '/' && !strchr(dot, '/') ? dot : path + strlen(path);
}

bool cp_same_file(const char *first, const char *second) {
    struct stat a, b;
    return stat(second, &b) == 0 && stat(first, &a) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool cp_has_changed(const char *path, int descriptor, const struct stat *then) {
    struct stat now;
    return (path ? stat(path, &now) : fstat(descriptor, &now)) != 0 || now.st_ino != then->st_ino ||
           now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}
