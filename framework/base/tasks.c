/* The one parallel loop. Its threads last for one call. */
#include "base/host.h"

#include <pthread.h>

enum { MOST_THREADS = 32 };

typedef struct queue {
    cp_task task;
    void *shared;
    pthread_mutex_t lock;
    uint64_t next, end; /* a failure lowers `end` to its index */
    cp_error *error;
} queue;

static void *work(void *argument) {
    IN_OWN_MANNERS;
    queue *tasks = argument;
    cp_error error = {0};
    pthread_mutex_lock(&tasks->lock);
    while (tasks->next < tasks->end) {
        const uint64_t index = tasks->next++;
        pthread_mutex_unlock(&tasks->lock);
        tasks->task(tasks->shared, index, &error);
        pthread_mutex_lock(&tasks->lock);
        if (error.status && index < tasks->end) {
            tasks->end = index;
            *tasks->error = error;
        }
    }
    pthread_mutex_unlock(&tasks->lock);
    return NULL;
}

int cp_run_tasks(cp_task task, void *shared, uint64_t count, uint32_t threads, cp_error *error) {
    if (error->status)
        return error->status;
    if (threads == 0)
        threads = host_processors();
    queue tasks = {task, shared, PTHREAD_MUTEX_INITIALIZER, 0, count, error};
    pthread_t others[MOST_THREADS];
    uint32_t started = 0;
    while (started + 1 < threads && started + 1 < count && started + 1 < MOST_THREADS &&
           pthread_create(&others[started], NULL, work, &tasks) == 0)
        started++;
    work(&tasks);
    while (started)
        pthread_join(others[--started], NULL);
    return error->status;
}
