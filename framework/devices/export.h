/* The CUDA back end's own kernels. */
#ifndef DEVICES_EXPORT_H
#define DEVICES_EXPORT_H

#include "devices/driver.h"

void launch_export(const export_order *request, cudaStream_t stream);

#endif
