#include "shardfeed/tensor.h"

#include "absl/strings/str_cat.h"

namespace shardfeed {

absl::StatusOr<std::vector<absl::string_view>> Tensor::strings() const {
  if (DTypeSize(dtype_) != 0) return WrongType(DType::kString);
  std::vector<absl::string_view> strings;
  uint64_t start = 0;
  for (const uint64_t end : ends_) {
    strings.emplace_back(reinterpret_cast<const char*>(data_.get()) + start, end - start);
    start = end;
  }
  return strings;
}

absl::Status Tensor::WrongType(DType asked) const {
  return absl::InvalidArgumentError(absl::StrCat("the tensor holds ", DTypeName(dtype_), ", not ", DTypeName(asked),
                                                 "; ask for the type that dtype() gives"));
}

}  // namespace shardfeed
