#ifndef SHARDFEED_TESTS_CLIENT_CUDA_SIMULATION_RUNTIME_H_
#define SHARDFEED_TESTS_CLIENT_CUDA_SIMULATION_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <functional>

namespace shardfeed::simulation {

// Runs `work` on the stream's thread, after what is queued there. The stream must be the current device's.
cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work);

}  // namespace shardfeed::simulation

#endif  // SHARDFEED_TESTS_CLIENT_CUDA_SIMULATION_RUNTIME_H_
