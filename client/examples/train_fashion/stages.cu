#include "network.h"

namespace fashion {
namespace {

constexpr int kThreads = 128;

__global__ void StageKernel(Stage stage, Network net, int elements) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < elements) Compute(stage, net, i);
}

}  // namespace

void LaunchStage(Stage stage, const Network& net) {
  const int elements = ElementsOf(stage, net);
  if (elements > 0) StageKernel<<<(elements + kThreads - 1) / kThreads, kThreads>>>(stage, net, elements);
}

}  // namespace fashion
