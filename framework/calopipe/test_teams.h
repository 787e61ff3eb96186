/* Launches of a -DCP_TEST_TEAMS build: four pthreads for each event, so that ThreadSanitizer sees missing barriers.
 * detail/launch.h includes this. */
#ifndef CALOPIPE_TEST_TEAMS_H
#define CALOPIPE_TEST_TEAMS_H

#include <stdlib.h>

typedef void cp_test_kernel(const void *self, cp_event event, cp_team team);

typedef struct cp_test_thread {
    cp_test_kernel *kernel;
    const void *self;
    const cp_grid *grid;
    cp_team team;
    pthread_t id;
} cp_test_thread;

static inline void *cp_test_thread_main(void *argument) {
    const cp_test_thread *thread = (const cp_test_thread *)argument;
    for (uint32_t index = 0; index < thread->grid->events; index++) {
        const cp_event event = cp_grid_event(thread->grid, index);
        if (!cp_event_flagged(event))
            thread->kernel(thread->self, event, thread->team);
        pthread_barrier_wait(&thread->team.all->barrier); /* the next event reuses the shared arrays */
    }
    return NULL;
}

static inline void cp_test_launch(cp_test_kernel *kernel, const void *self, const cp_grid *grid, cp_shape shape) {
    const uint32_t teams = shape == CP_SHAPE_TEAM ? 1 : 2, size = CP_TEST_THREADS / teams;
    cp_meeting meetings[3];
    cp_test_thread threads[CP_TEST_THREADS];
    for (uint32_t i = 0; i < 3; i++)
        pthread_barrier_init(&meetings[i].barrier, NULL, i == 2 ? CP_TEST_THREADS : size);
    for (uint32_t i = 0; i < CP_TEST_THREADS; i++) {
        const cp_team team = {i % size, size, i / size, teams, false, &meetings[i / size], &meetings[2]};
        threads[i].kernel = kernel;
        threads[i].self = self;
        threads[i].grid = grid;
        threads[i].team = team;
        if (pthread_create(&threads[i].id, NULL, cp_test_thread_main, &threads[i]) != 0)
            abort();
    }
    for (uint32_t i = 0; i < CP_TEST_THREADS; i++)
        pthread_join(threads[i].id, NULL);
    for (uint32_t i = 0; i < 3; i++)
        pthread_barrier_destroy(&meetings[i].barrier);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CP_KERNEL_ENTRY(name, type, threads, resident)                           \
    static CP_UNUSED void name(const void *self, cp_event event, cp_team team) { \
        name##_body((const type *)self, event, team);                            \
    }
#define CP_LAUNCH_GRID(name, self, grid) cp_test_launch(name, self, &grid, (cp_shape)name##_shape)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
