#include <algorithm>

#include "client/cuda/kernels.h"

namespace shardfeed {
namespace {

constexpr unsigned kThreads = 256;
constexpr size_t kElementsInThread = 8;
constexpr size_t kMostBlocks = 4096;

// A kernel's arguments may take 4 KiB.
constexpr size_t kPiecesInLaunch = 128;
struct Pieces {
  Piece each[kPiecesInLaunch];
};

// A row of blocks for each piece.
template <typename T>
__global__ void MoveKernel(Pieces pieces, double denominator) {
  const Piece piece = pieces.each[blockIdx.y];
  const T* const from = static_cast<const T*>(piece.from);
  T* const to = static_cast<T*>(piece.to);
  const size_t stride = static_cast<size_t>(gridDim.x) * blockDim.x;
  for (size_t i = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x; i < piece.count; i += stride) {
    to[i] = denominator == 1 ? from[i] : Divide(from[i], denominator);
  }
}

const void* KernelFor(NumberType type) {
  return WithNumberType(type, [](auto value) { return reinterpret_cast<const void*>(&MoveKernel<decltype(value)>); });
}

}  // namespace

cudaError_t LaunchMove(const Piece* pieces, size_t count, NumberType type, double denominator, cudaStream_t stream) {
  for (size_t first = 0; first < count; first += kPiecesInLaunch) {
    const size_t rows = std::min(kPiecesInLaunch, count - first);
    Pieces table{};
    size_t longest = 1;
    for (size_t i = 0; i < rows; ++i) {
      table.each[i] = pieces[first + i];
      longest = std::max(longest, table.each[i].count);
    }
    const size_t blocks = std::min((longest - 1) / (kThreads * kElementsInThread) + 1, kMostBlocks / rows);
    void* arguments[] = {&table, &denominator};
    const dim3 grid(static_cast<unsigned>(blocks), static_cast<unsigned>(rows));
    const cudaError_t error = cudaLaunchKernel(KernelFor(type), grid, dim3(kThreads), arguments, 0, stream);
    if (error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

cudaError_t LoadKernels() {
  for (int type = 0; type <= static_cast<int>(NumberType::kInt64); ++type) {
    cudaFuncAttributes attributes;
    const cudaError_t error = cudaFuncGetAttributes(&attributes, KernelFor(static_cast<NumberType>(type)));
    if (error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

}  // namespace shardfeed
