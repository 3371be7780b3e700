#ifndef SHARDFEED_SERVER_TRANSFORM_IMAGE_STEPS_H_
#define SHARDFEED_SERVER_TRANSFORM_IMAGE_STEPS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/transform/image/resample.h"

namespace shardfeed::server::image {

// What lies beyond a picture's edges, by numpy's names.
struct Border {
  enum class Mode : uint8_t { kConstant, kEdge, kReflect, kSymmetric };

  Mode mode = Mode::kConstant;
  Pixel fill = 0;
};

// One that moves pixels. Its settings and their defaults are torchvision's.
struct Step {
  enum class Kind : uint8_t { kResize, kCenterCrop, kRandomCrop, kRandomResizedCrop, kFlip };

  Kind kind;
  Size size;
  bool is_shorter_side = false;  // Of a resize whose size is one number.
  std::optional<int64_t> max_size;
  Filter filter = Filter::kBilinear;
  std::array<int64_t, 4> padding{};  // Left, top, right and bottom.
  bool pads_if_needed = false;
  Border border;
  std::array<double, 2> scale = {0.08, 1};
  std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3};
  double probability = 0.5;
};

// By channel, for values from 0 to 1.
struct Normalization {
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> deviation = {1, 1, 1};
};

// What a request says is to be done to a field's pictures. docs/pictures.md has the language.
struct Recipe {
  static absl::StatusOr<Recipe> Parse(absl::string_view text);

  bool orients = false;
  std::vector<Step> steps;
  std::optional<Normalization> normalization;
  bool is_mask = false;
  bool channels_last = false;
  bool has_box = false;
};

}  // namespace shardfeed::server::image

#endif  // SHARDFEED_SERVER_TRANSFORM_IMAGE_STEPS_H_
