#ifndef SHARDFEED_CLIENT_CUDA_KERNELS_H_
#define SHARDFEED_CLIENT_CUDA_KERNELS_H_

#include <cuda_runtime_api.h>

#include "client/collective/elements.h"

namespace shardfeed {

// Queues kernels that copy the pieces, dividing them unless `denominator` is 1. The list itself is in host memory, and
// travels in the kernels' arguments. The stream's device is current.
cudaError_t LaunchMove(const Piece* pieces, size_t count, NumberType type, double denominator, cudaStream_t stream);

// Loads them now. Loading one at its first launch can wait for running kernels, and NCCL's may be waiting for a peer.
cudaError_t LoadKernels();

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CUDA_KERNELS_H_
