#include "server/transform/numeric/normalize.h"

#include <algorithm>
#include <array>

#include "common/status.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

class Normalize : public Transform {
 public:
  Normalize(const Field& field, ChannelScales scales)
      : Transform(Takes::kStoredRows, field.dtype, DType::kFloat32), field_(field), scales_(std::move(scales)) {}

  absl::Status Apply(std::span<const std::byte> in, ValueOrigin origin, std::byte* out) const override {
    const Scaling& scaling = field_.ScalingOf(origin.column);
    auto* const results = reinterpret_cast<float*>(out);
    if (input() == DType::kFloat32 && scaling == Scaling()) {
      Scale(std::span(reinterpret_cast<const float*>(in.data()), CountIn(in)), 0, results);
      return absl::OkStatus();
    }
    std::array<double, 512> values{};
    for (size_t first = 0; first < CountIn(in); first += values.size()) {
      const std::span part = std::span(values).first(std::min(values.size(), CountIn(in) - first));
      SF_RETURN_IF_ERROR(CastNumbers(input(), &in[first * DTypeSize(input())], part.size(), DType::kFloat64,
                                     reinterpret_cast<std::byte*>(part.data())));
      scaling.Apply(input(), part);
      Scale<double>(part, first, results + first);
    }
    return absl::OkStatus();
  }

 private:
  // `first` counts the values since the start of a row.
  template <typename T>
  void Scale(std::span<const T> values, uint64_t first, float* out) const {
    if (values.empty()) return;
    size_t channel = first / scales_.together % scales_.means.size();
    for (uint64_t at = 0, end = scales_.together - first % scales_.together; at < values.size();
         end += scales_.together) {
      const double mean = scales_.means[channel];
      const double factor = scales_.factors[channel];
      for (const uint64_t stop = std::min<uint64_t>(end, values.size()); at < stop; ++at) {
        out[at] = static_cast<float>((values[at] - mean) * factor);
      }
      channel = channel + 1 == scales_.means.size() ? 0 : channel + 1;
    }
  }

  const Field& field_;
  const ChannelScales scales_;
};

}  // namespace

std::unique_ptr<const Transform> MakeNormalize(const Field& field, ChannelScales scales) {
  return std::make_unique<Normalize>(field, std::move(scales));
}

}  // namespace shardfeed::server
