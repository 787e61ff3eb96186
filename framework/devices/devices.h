/* The two implementations of engine/device.h. */
#ifndef DEVICES_DEVICES_H
#define DEVICES_DEVICES_H

#include "engine/device.h"

/* The second serves only to plan, until it is opened. */
extern const device cpu_device, cuda_device;

/* Starts that GPU, and proves with a launch that it runs this build's code. */
int cuda_open(device *self, int index, cp_error *error);
/* Whether the machine has a GPU at all. */
bool cuda_is_there(void);

/* cuda_batch.c: the calls of a GPU that take a slot. */
int cuda_execute(struct batch_slot *slot);
const char *cuda_mark(struct batch_slot *slot, struct chain_module *module, const char *name);
void cuda_close_lane(struct batch_slot *slot);

#endif
