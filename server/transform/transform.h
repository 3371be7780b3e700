#ifndef SHARDFEED_SERVER_TRANSFORM_TRANSFORM_H_
#define SHARDFEED_SERVER_TRANSFORM_TRANSFORM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/dataset/field/field.h"
#include "shardfeed/view.h"

namespace shardfeed::server {

// Where the values that a transform is given come from.
struct ValueOrigin {
  uint64_t id = 0;    // The sample's, unless the transform takes stored rows.
  size_t column = 0;  // Of the field, if it does.
};

// A pure function of one field's values, bound to a request. It refers to the field. Immutable.
class Transform {
 public:
  // What each call of Apply gets.
  enum class Takes : uint8_t {
    kStoredRows,  // Rows of one file. Of a sparse matrix, only the values that it stores.
    kSample,
  };

  Transform(Takes takes, DType input, DType output) : takes_(takes), input_(input), output_(output) {}
  virtual ~Transform() = default;

  Takes takes() const { return takes_; }
  DType input() const { return input_; }
  DType output() const { return output_; }

  // Writes one number to `out` for each of `in`. A value that it refuses is OutOfRange, with its place and the way out.
  virtual absl::Status Apply(std::span<const std::byte> in, ValueOrigin origin, std::byte* out) const = 0;

 protected:
  size_t CountIn(std::span<const std::byte> in) const { return in.size() / DTypeSize(input_); }

 private:
  const Takes takes_;
  const DType input_;
  const DType output_;
};

// What makes each channel of a field's rows have mean 0 and deviation 1, as a view has sliced them.
struct ChannelScales {
  std::vector<double> means;
  std::vector<double> factors;
  uint64_t together = 1;  // The consecutive values of one channel.
};

// A line of the table in transforms.cc.
struct TransformKind {
  absl::string_view name;
  // Null if neither the request nor the field asks for it. `input` is the type after the transforms before it. Errors
  // do not name the field.
  absl::StatusOr<std::unique_ptr<const Transform>> (*bind)(const Field&, const FieldView& request, DType input);
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_TRANSFORM_H_
