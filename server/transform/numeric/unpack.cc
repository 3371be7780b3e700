#include "server/transform/numeric/unpack.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/status.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

class Unpack : public Transform {
 public:
  Unpack(const Field& field, DType from) : Transform(Takes::kStoredRows, from, field.unpacked_dtype), field_(field) {}

  absl::Status Apply(std::span<const std::byte> in, ValueOrigin origin, std::byte* out) const override {
    const absl::Status status = Scale(field_.scalings.empty() ? Scaling() : field_.scalings[origin.column], in, out);
    if (status.ok()) return absl::OkStatus();
    return absl::OutOfRangeError(absl::StrCat(Describe(field_.columns[origin.column]), ": unpacked, ", status.message(),
                                              "; check its scale_factor, or do not unpack it"));
  }

 private:
  absl::Status Scale(const Scaling& scaling, std::span<const std::byte> in, std::byte* out) const {
    std::array<double, 512> values{};
    auto* const bytes = reinterpret_cast<std::byte*>(values.data());
    const size_t count = CountIn(in);
    for (size_t first = 0; first < count; first += values.size()) {
      const size_t part = std::min(values.size(), count - first);
      SF_RETURN_IF_ERROR(CastNumbers(input(), &in[first * DTypeSize(input())], part, DType::kFloat64, bytes));
      for (size_t i = 0; i < part && scaling.wrap != 0; ++i) values[i] += values[i] < 0 ? scaling.wrap : 0;
      for (const double fill : scaling.fills) {
        const double stored = input() == DType::kFloat32 ? static_cast<float>(fill) : fill;
        std::replace(values.begin(), values.begin() + part, stored, std::nan(""));
      }
      for (size_t i = 0; i < part; ++i) values[i] = values[i] * scaling.scale + scaling.offset;
      SF_RETURN_IF_ERROR(CastNumbers(DType::kFloat64, bytes, part, output(), out + first * DTypeSize(output())));
    }
    return absl::OkStatus();
  }

  const Field& field_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<const Transform>> BindUnpack(const Field& field, const FieldView& request, DType input) {
  const bool is_asked = request.unpack || field.unpack;
  if (const std::string& problem = is_asked ? field.unpack_problem : field.scaling_conflict; !problem.empty()) {
    return FailedPrecondition(problem);
  }
  return is_asked ? std::make_unique<Unpack>(field, input) : nullptr;
}

}  // namespace shardfeed::server
