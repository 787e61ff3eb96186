#include "cli/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A job that has not wound down by then is ended. Its output has no final name yet, so nothing looks complete. */
enum { GRACE_SECONDS = 2 };

static cp_job *_Atomic watched;
static atomic_int caught;

/* NOLINTBEGIN(bugprone-signal-handler): these format into local buffers, and the process is about to end */
static void say(const char *text) {
    CP_UNUSED const ssize_t written = write(STDERR_FILENO, text, strlen(text));
}

static void give_up(CP_UNUSED int number) {
    char place[512];
    const cp_job *job = watched;
    const bool busy = job && cp_job_activity(job, place, sizeof place);
    say(busy ? "calopipe: the job was stopped, but this did not end: " : "calopipe: the job was stopped");
    say(busy ? place : "");
    say("\n");
    _exit(128 + caught);
}

static void stop(int number) {
    cp_job *job = watched;
    if (atomic_exchange(&caught, number))
        return;
    if (job)
        cp_job_stop(job);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_up}, NULL);
    alarm(GRACE_SECONDS);
}

static void crash(int number) {
    char place[512], text[768];
    if (cp_whereabouts(place, sizeof place)) {
        snprintf(text, sizeof text, "calopipe: crashed (%s) in %s\n", strsignal(number), place);
        say(text);
    }
    raise(number);
}
/* NOLINTEND(bugprone-signal-handler) */

/* A module's exit(0) must not pass for a complete job. */
static void check_exit(void) {
    char place[512];
    if (cp_whereabouts(place, sizeof place)) {
        fprintf(stderr, "calopipe: exit was called by %s\n", place);
        fflush(NULL);
        _exit(CP_ERROR);
    }
}

/* Leaves alone a signal that has a handler, such as a sanitizer's. */
static void handle(int number, void (*handler)(int), int flags) {
    struct sigaction before;
    if (sigaction(number, NULL, &before) == 0 && (before.sa_handler == SIG_DFL || before.sa_handler == SIG_IGN))
        sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

void cp_watch_signals(cp_job *job) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    watched = job;
    if (!job)
        return;
    atexit(check_exit);
    handle(SIGINT, stop, SA_RESTART);
    handle(SIGTERM, stop, SA_RESTART);
    handle(SIGPIPE, SIG_IGN, 0); /* the write fails instead, and the job says so */
    for (size_t i = 0; i < CP_LENGTH(crashes); i++)
        handle(crashes[i], crash, (int)SA_RESETHAND);
}

int cp_caught_signal(void) {
    return caught;
}
