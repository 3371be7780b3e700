#ifndef SHARDFEED_SERVER_TRANSFORM_PICTURE_TRANSFORM_H_
#define SHARDFEED_SERVER_TRANSFORM_PICTURE_TRANSFORM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

struct PictureSize {
  uint64_t height = 0;
  uint64_t width = 0;

  bool operator==(const PictureSize&) const = default;
};

// Top, left, height and width in the source's pixels, and whether it is flipped.
inline constexpr uint64_t kBoxNumbers = 5;

// A picture as a dataset holds it.
struct PictureSource {
  absl::string_view bytes;
  uint64_t channels = 0;  // If 0, the bytes are a file's. Or else they are pixels, laid out as follows.
  PictureSize size;
  bool channels_first = false;
};

// Where a picture goes. The distances are in bytes.
struct PictureTarget {
  std::byte* first;
  uint64_t row_stride;
  uint64_t plane_stride;  // Unless the channels are last.
};

// A picture whose header has been read, and whose random choices have been made. It refers to its source and its
// transform.
class PlannedPicture {
 public:
  virtual ~PlannedPicture() = default;

  // Takes one core. An error gives the cause and the way out.
  virtual absl::Status Render(const PictureTarget& target) const = 0;

  PictureSize size;
  std::array<int64_t, kBoxNumbers> box{};
  uint64_t working_bytes = 0;  // While it is rendered.
};

// A pure function of a picture and a seed, bound to a request. Immutable.
class PictureTransform {
 public:
  struct Output {
    DType dtype = DType::kUint8;
    uint64_t channels = 3;
    bool channels_last = false;
    bool has_box = false;
  };

  virtual ~PictureTransform() = default;

  virtual const Output& output() const = 0;

  // The size that all results have, if they have one, given that of all sources. It fails if every picture would.
  virtual absl::StatusOr<std::optional<PictureSize>> SizeFor(std::optional<PictureSize> source) const = 0;

  // An error gives the cause and the way out.
  virtual absl::StatusOr<std::unique_ptr<const PlannedPicture>> Plan(const PictureSource& source,
                                                                     uint64_t seed) const = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_PICTURE_TRANSFORM_H_
