#ifndef SHARDFEED_SERVER_TRANSFORM_IMAGE_GEOMETRY_H_
#define SHARDFEED_SERVER_TRANSFORM_IMAGE_GEOMETRY_H_

#include <array>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/transform/image/resample.h"
#include "server/transform/image/steps.h"

namespace shardfeed::server::image {

// Each move can work out any part of its result from the part of its source that SourceOf gives, as Resampling does.

// Its region may reach past the picture's edges.
struct Cropping {
  Size from;
  Region region;
  Border border;

  Region SourceOf(Region wanted) const;
  uint64_t WorkingBytes(Region /*wanted*/) const { return 0; }
  Pixels Run(Pixels source, Region wanted) const;
};

// Transposes, and then mirrors.
struct Turning {
  Size to;
  bool transposes = false;
  bool mirrors_rows = false;
  bool mirrors_columns = false;

  Region SourceOf(Region wanted) const;
  uint64_t WorkingBytes(Region /*wanted*/) const { return 0; }
  Pixels Run(Pixels source, Region wanted) const;
};

// What is done to one picture, with every random choice made. No pixel is worked out that the result does not need.
class Geometry {
 public:
  // `orientation` is EXIF's. A random step's choices come from the seed and its place among the random steps, so a
  // picture and its mask get the same.
  static absl::StatusOr<Geometry> Choose(std::span<const Step> steps, Size stored, int orientation, uint64_t seed);

  Size size() const { return size_; }
  std::array<int64_t, 5> Box() const;

  // The part of the stored picture that Run takes.
  Region source() const { return regions_.front(); }
  uint64_t working_bytes() const { return working_bytes_; }
  Pixels Run(Pixels pixels) const;

 private:
  class Chance;
  using Move = std::variant<Cropping, Resampling, Turning>;

  explicit Geometry(Size size) : size_(size) {}

  void Orient(int orientation);
  void Crop(Region region, Border border = {});
  void Resize(Size size, Filter filter);
  void Flip();

  absl::Status Take(const Step& step, Chance& chance);
  absl::Status CropAtRandom(const Step& step, Chance& chance);
  Region ChooseArea(const Step& step, Chance& chance) const;
  absl::Status FindRegions();

  Size size_;
  std::vector<Move> moves_;
  std::vector<Region> regions_;  // What is needed of each move's source, and all of the result last.
  uint64_t working_bytes_ = 0;

  // Where the result lies in the upright picture.
  double top_ = 0, left_ = 0, height_ = 0, width_ = 0;
  bool is_flipped_ = false;
};

}  // namespace shardfeed::server::image

#endif  // SHARDFEED_SERVER_TRANSFORM_IMAGE_GEOMETRY_H_
