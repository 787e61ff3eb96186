/* Sends a draft's bytes on to the disk while more are written. */
#include "files/draft.h"

#include <fcntl.h>
#include <unistd.h>

enum { WRITE_BACK_BYTES = 16 << 20 };

/* This call takes as long as the disk does, once the disk's queue is full. */
static void *send_to_disk(void *argument) {
    const cp_draft *draft = argument;
    sync_file_range(draft->disk.descriptor, draft->sent, draft->send_to - draft->sent, SYNC_FILE_RANGE_WRITE);
    return NULL;
}

void draft_write_back(cp_draft *draft) {
    const off_t end = lseek(draft->disk.descriptor, 0, SEEK_END);
    if (end - draft->send_to < WRITE_BACK_BYTES || (draft->sending && pthread_tryjoin_np(draft->sender, NULL)))
        return;
    draft->sent = draft->send_to;
    draft->send_to = end;
    draft->sending = pthread_create(&draft->sender, NULL, send_to_disk, draft) == 0;
}
