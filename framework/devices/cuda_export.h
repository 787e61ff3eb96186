/* The CUDA back end's own kernels. */
#ifndef CP_BACKENDS_CUDA_EXPORT_H
#define CP_BACKENDS_CUDA_EXPORT_H

#include "devices/gpu.h"

void cp_cuda_export(const cp_export *request, cudaStream_t stream);

#endif
