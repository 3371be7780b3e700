#include "server/transform/numeric/unpack.h"

#include "common/status.h"

namespace shardfeed::server {
namespace {

class Unpack : public Transform {
 public:
  Unpack(const Field& field, DType from) : Transform(Takes::kStoredRows, from, field.unpacked_dtype), field_(field) {}

  absl::Status Apply(std::span<const std::byte> in, ValueOrigin origin, std::byte* out) const override {
    const absl::Status status = field_.ScalingOf(origin.column).Unpack(input(), in, output(), out);
    if (status.ok()) return absl::OkStatus();
    return absl::OutOfRangeError(absl::StrCat(Describe(field_.columns[origin.column]), ": unpacked, ", status.message(),
                                              "; check its scale_factor, or do not unpack it"));
  }

 private:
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
