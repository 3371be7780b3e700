#include "server/transform/numeric/cast.h"

#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

class Cast : public Transform {
 public:
  Cast(const Field& field, DType from, DType to) : Transform(Takes::kSample, from, to), field_(field) {}

  absl::Status Apply(std::span<const std::byte> in, ValueOrigin origin, std::byte* out) const override {
    const absl::Status status = CastNumbers(input(), in.data(), CountIn(in), output(), out);
    if (status.ok()) return absl::OkStatus();
    return absl::OutOfRangeError(absl::StrCat("field ", Quoted(field_.name), " of sample ", origin.id, ": ",
                                              status.message(), "; cast it to a wider type"));
  }

 private:
  const Field& field_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<const Transform>> BindCast(const Field& field, const FieldView& request, DType input) {
  const DType output = request.cast.value_or(input);
  const bool is_possible = IsBlob(output) ? IsBlob(input) || input == DType::kUint8 || input == DType::kInt8
                                          : !IsBlob(input) && (!IsComplex(input) || IsComplex(output));
  if (!is_possible) {
    return InvalidArgument(DTypeName(input), " can't be cast to ", DTypeName(output), "; remove the cast");
  }
  if (output == input || IsBlob(output)) return nullptr;
  return std::make_unique<Cast>(field, input, output);
}

}  // namespace shardfeed::server
