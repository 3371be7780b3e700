#ifndef SHARDFEED_TENSOR_H_
#define SHARDFEED_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardfeed/dtype.h"

namespace shardfeed {

// A read-only view of one field of a batch, in C order.
//
// Copies share a lease on the batch's bytes, which stay valid until the last copy is gone, even after the batch and
// its stream are. Safe to read from any number of threads.
class Tensor {
 public:
  // `data` points at `size` bytes and keeps them alive. For strings and blobs it keeps alive `ends` too, which has
  // where each one ends.
  Tensor(DType dtype, std::vector<uint64_t> shape, std::shared_ptr<const std::byte> data, size_t size,
         std::span<const uint64_t> ends = {})
      : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)), size_(size), ends_(ends) {}

  DType dtype() const { return dtype_; }

  // The first dimension counts the batch's samples, unless the field is flat.
  const std::vector<uint64_t>& shape() const { return shape_; }

  // Strings and blobs lie end to end.
  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }

  // The elements, or an error if they are not of type T. Nothing is converted.
  template <typename T>
  absl::StatusOr<std::span<const T>> values() const {
    static_assert(kDTypeOf<T>.has_value(), "T is not an element type");
    if (*kDTypeOf<T> != dtype_) return WrongType(*kDTypeOf<T>);
    return std::span(reinterpret_cast<const T*>(data_.get()), size_ / sizeof(T));
  }

  // The elements of a tensor of kString or kBytes, or else an error.
  absl::StatusOr<std::vector<absl::string_view>> strings() const;

 private:
  absl::Status WrongType(DType asked) const;

  DType dtype_;
  std::vector<uint64_t> shape_;
  std::shared_ptr<const std::byte> data_;
  size_t size_;
  std::span<const uint64_t> ends_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_TENSOR_H_
