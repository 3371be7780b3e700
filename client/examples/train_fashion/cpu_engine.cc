#include <algorithm>
#include <deque>
#include <vector>

#include "engine.h"

namespace fashion {
namespace {

class CpuEngine : public Engine {
 public:
  explicit CpuEngine(const shardfeed::GroupOptions& options) : group_(Value(shardfeed::Group::Join(options))) {}

  shardfeed::Group& group() override { return group_; }
  float* Allocate(size_t count) override { return memory_.emplace_back(count).data(); }
  void Write(std::span<const float> from, float* to) override { std::copy(from.begin(), from.end(), to); }
  void Read(const float* from, std::span<float> to) override { std::copy_n(from, to.size(), to.begin()); }

  [[gnu::flatten]] void Run(Stage stage, const Network& net) override {
    for (int i = 0, elements = ElementsOf(stage, net); i < elements; ++i) Compute(stage, net, i);
  }

  void Open(shardfeed::Stream stream) override { stream_ = std::move(stream); }

  std::optional<shardfeed::Batch> Next(Network& net) override {
    batch_ = Value(stream_->Next());
    if (!batch_) return batch_;
    net.images = Value(Value(batch_->field("image")).values<uint8_t>()).data();
    net.labels = Value(Value(batch_->field("label")).values<uint8_t>()).data();
    return batch_;
  }

 private:
  shardfeed::Group group_;
  std::deque<std::vector<float>> memory_;
  std::optional<shardfeed::Stream> stream_;
  std::optional<shardfeed::Batch> batch_;
};

}  // namespace

std::unique_ptr<Engine> MakeCpuEngine(const shardfeed::GroupOptions& options) {
  return std::make_unique<CpuEngine>(options);
}

}  // namespace fashion
