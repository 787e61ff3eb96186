/* Copies in and out of a GPU's memory, and within it. */
#ifndef DEVICES_COPIES_H
#define DEVICES_COPIES_H

#include "engine/device.h"

/* Queues copies between any spaces, in no particular order. Card `index` is the thread's. */
void queue_copies(int index, const device_copy *copies, size_t count, cudaStream_t stream);

#endif
