// All that differs between training on a CPU and on a GPU.
#ifndef SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_ENGINE_H_
#define SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_ENGINE_H_

#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "network.h"
#include "shardfeed/client.h"
#include "shardfeed/group.h"

namespace fashion {

// This program turns errors into exceptions, which main reports.
inline void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

template <typename T>
T Value(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

class Engine {
 public:
  virtual ~Engine() = default;

  virtual shardfeed::Group& group() = 0;

  // Zeros, which last as long as the engine.
  virtual float* Allocate(size_t count) = 0;

  virtual void Write(std::span<const float> from, float* to) = 0;
  virtual void Read(const float* from, std::span<float> to) = 0;
  virtual void Run(Stage stage, const Network& net) = 0;

  virtual void Open(shardfeed::Stream stream) = 0;

  // The open stream's next batch. Points the network at its images and labels until the next call.
  virtual std::optional<shardfeed::Batch> Next(Network& net) = 0;
};

// Each joins the group.
std::unique_ptr<Engine> MakeCpuEngine(const shardfeed::GroupOptions& options);
std::unique_ptr<Engine> MakeGpuEngine(const shardfeed::GroupOptions& options);

}  // namespace fashion

#endif  // SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_ENGINE_H_
