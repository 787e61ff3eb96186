/* For suites that read files and messages: a temporary working folder, and checks that show the text they found. */
#ifndef CP_TESTS_SCRATCH_FOLDER_H
#define CP_TESTS_SCRATCH_FOLDER_H

#include <CUnit/Basic.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch_folder[PATH_MAX];

static inline void enter_scratch_folder(void) {
    char name[] = "scratch-XXXXXX";
    CU_ASSERT_FATAL(mkdtemp(name) && chdir(name) == 0 && getcwd(scratch_folder, sizeof scratch_folder));
}

static inline int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline void leave_scratch_folder(void) {
    CU_ASSERT(chdir("..") == 0 && nftw(scratch_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

/* The name may have one folder in it. */
static inline void write_file(const char *name, const char *text) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", strchr(name, '/') ? (int)strcspn(name, "/") : 0, name);
    mkdir(folder, 0700);
    FILE *file = fopen(name, "w");
    CU_ASSERT(file && fputs(text, file) >= 0);
    CU_ASSERT(file && fclose(file) == 0);
}

static inline bool text_matches(const char *text, const char *expected, bool whole) {
    const bool matches = text && (whole ? strcmp(text, expected) == 0 : strstr(text, expected) != NULL);
    if (!matches)
        printf("\nfound:    %s\nexpected: %s\n", text ? text : "(null)", expected);
    return matches;
}

#define CHECK_TEXT(text, expected) CU_ASSERT(text_matches(text, expected, true))
#define CHECK_PART(text, expected) CU_ASSERT(text_matches(text, expected, false))

#endif
