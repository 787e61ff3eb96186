/* The CUDA back end's own kernels. */
#ifndef DEVICES_EXPORT_H
#define DEVICES_EXPORT_H

#include "devices/driver.h"

void launch_export(const export_order *request, cudaStream_t stream);
/* A copy by a kernel, between places that are aligned to 16 bytes, like its length. */
void launch_copy(device_copy copy, cudaStream_t stream);
/* See join_branch. */
void launch_merge(const cp_grid *grid, const cp_event_header *side, cudaStream_t stream);

#endif
