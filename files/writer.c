/* Writes a draft's packed chunks, and sends its bytes on to the disk, while the caller goes on.
 *
 * The kernel takes writes to one file one at a time, and large ones faster. So one thread writes, from a parcel in
 * which the chunks follow each other as they do in the file. */
#include "files/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { WRITE_BACK_BYTES = 16 << 20 };

/* This call takes as long as the disk does, once the disk's queue is full. */
static void *send_to_disk(void *argument) {
    const cp_draft *draft = argument;
    const draft_writer *self = &draft->writer;
    sync_file_range(draft->disk.descriptor, self->sent, self->send_to - self->sent, SYNC_FILE_RANGE_WRITE);
    return NULL;
}

/* Keeps the disk busy, so that little is left for the final fsync. It does not wait. */
static void write_back(cp_draft *draft) {
    draft_writer *self = &draft->writer;
    const off_t end = lseek(draft->disk.descriptor, 0, SEEK_END);
    if (draft->options.unsynced || end - self->send_to < WRITE_BACK_BYTES ||
        (self->sending && pthread_tryjoin_np(self->sender, NULL)))
        return;
    self->sent = self->send_to;
    self->send_to = end;
    self->sending = pthread_create(&self->sender, NULL, send_to_disk, draft) == 0;
}

static void *write_parcel(void *argument) {
    cp_draft *draft = argument;
    draft_writer *self = &draft->writer;
    const parcel *leaving = &self->leaving;
    const char *data = leaving->data;
    for (size_t i = 0; i < leaving->count && !self->failure; data += leaving->places[i++].bytes)
        self->failure = disk_write(&draft->disk, leaving->places[i], data);
    write_back(draft);
    return NULL;
}

static int await_parcel(cp_draft *draft, cp_error *error) {
    draft_writer *self = &draft->writer;
    if (self->writing)
        pthread_join(self->thread, NULL);
    self->writing = false;
    return self->failure ? cp_partial_fail(&draft->file, self->failure, error) : error->status;
}

int writer_reserve(cp_draft *draft, size_t bytes, cp_error *error) {
    parcel *filling = &draft->writer.filling;
    filling->bytes = filling->count = 0;
    if (bytes <= filling->room)
        return error->status;
    free(filling->data);
    const size_t room = bytes + bytes / 4; /* what is not touched takes no memory */
    filling->data = malloc(room);
    filling->room = filling->data ? room : 0;
    return filling->data ? error->status : cp_partial_fail(&draft->file, ENOMEM, error);
}

char *writer_add(cp_draft *draft, disk_place place, cp_error *error) {
    parcel *filling = &draft->writer.filling;
    if (error->status || cp_make_room(&filling->places, &filling->place_room, filling->count, sizeof place, error))
        return NULL;
    disk_place *next = filling->places + filling->count;
    if (filling->count && next[-1].offset + next[-1].bytes == place.offset)
        next[-1].bytes += place.bytes;
    else
        filling->places[filling->count++] = place;
    filling->bytes += place.bytes;
    return filling->data + filling->bytes - place.bytes;
}

int writer_send(cp_draft *draft, cp_error *error) {
    draft_writer *self = &draft->writer;
    if (await_parcel(draft, error))
        return error->status;
    const parcel written = self->leaving;
    self->leaving = self->filling;
    self->filling = written;
    self->writing = self->leaving.count && pthread_create(&self->thread, NULL, write_parcel, draft) == 0;
    if (!self->writing)
        write_parcel(draft);
    return CP_OK;
}

void writer_finish(cp_draft *draft, cp_error *error) {
    draft_writer *self = &draft->writer;
    await_parcel(draft, error);
    if (self->sending)
        pthread_join(self->sender, NULL);
    free(self->filling.data);
    free(self->filling.places);
    free(self->leaving.data);
    free(self->leaving.places);
}
