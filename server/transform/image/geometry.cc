#include "server/transform/image/geometry.h"

#include <algorithm>
#include <cmath>

#include "common/status.h"
#include "common/text.h"
#include "server/plan/permutation.h"

namespace shardfeed::server::image {
namespace {

// The row or column that stands at a place, which may lie past the edges.
int64_t Folded(int64_t place, int64_t size, Border::Mode mode) {
  if (mode == Border::Mode::kConstant || mode == Border::Mode::kEdge || size == 1) {
    return std::clamp<int64_t>(place, 0, size - 1);
  }
  const bool repeats_edge = mode == Border::Mode::kSymmetric;
  const int64_t period = 2 * size - (repeats_edge ? 0 : 2);
  place = (place % period + period) % period;
  return place < size ? place : period - place - (repeats_edge ? 1 : 0);
}

Interval FoldedInterval(Interval places, int64_t size, Border::Mode mode) {
  if (places.first >= 0 && places.end() <= size) return places;
  if (mode == Border::Mode::kReflect || mode == Border::Mode::kSymmetric) return {0, size};
  const int64_t first = Folded(places.first, size, mode);
  return {first, Folded(places.end() - 1, size, mode) + 1 - first};
}

Region Shifted(Region inner, Region outer) {
  return {{outer.rows.first + inner.rows.first, inner.rows.count},
          {outer.columns.first + inner.columns.first, inner.columns.count}};
}

// Halves go to the even number, as in Python.
int64_t Rounded(double number) { return std::llrint(number); }

Interval Centred(int64_t count, int64_t size) {
  return {count > size ? -((count - size) / 2) : Rounded(static_cast<double>(size - count) / 2), count};
}

Size ResizedByShorterSide(Size size, const Step& step) {
  const auto [shorter, longer] = std::minmax(size.height, size.width);
  int64_t new_shorter = step.size.height;
  int64_t new_longer = new_shorter * longer / shorter;
  if (step.max_size && new_longer > *step.max_size) {
    new_shorter = std::max<int64_t>(1, *step.max_size * new_shorter / new_longer);
    new_longer = *step.max_size;
  }
  return size.width <= size.height ? Size{new_longer, new_shorter} : Size{new_shorter, new_longer};
}

absl::Status CheckPixels(absl::string_view verb, Size size, int64_t most = kMostPixels) {
  if (size.height <= most / size.width) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("it ", verb, " ", FormatCount(size.height), " by ", FormatCount(size.width),
                                            " pixels, and the limit is ", FormatCount(kMostPixels),
                                            " in all; shrink it, or leave it out"));
}

}  // namespace

Region Cropping::SourceOf(Region wanted) const {
  const Region places = Shifted(wanted, region);
  return {FoldedInterval(places.rows, from.height, border.mode),
          FoldedInterval(places.columns, from.width, border.mode)};
}

Pixels Cropping::Run(Pixels source, Region wanted) const {
  const Region places = Shifted(wanted, region);
  const Region held = SourceOf(wanted);
  if (held == places) return source;
  Pixels result(wanted.size());
  for (int64_t y = places.rows.first; y < places.rows.end(); ++y) {
    const int64_t row = Folded(y, from.height, border.mode);
    for (int64_t x = places.columns.first; x < places.columns.end(); ++x) {
      const int64_t column = x >= 0 && x < from.width ? x : Folded(x, from.width, border.mode);
      const bool is_filled = border.mode == Border::Mode::kConstant && (row != y || column != x);
      result.At(y - places.rows.first, x - places.columns.first) =
          is_filled ? border.fill : source.At(row - held.rows.first, column - held.columns.first);
    }
  }
  return result;
}

Region Turning::SourceOf(Region wanted) const {
  if (mirrors_rows) wanted.rows.first = to.height - wanted.rows.end();
  if (mirrors_columns) wanted.columns.first = to.width - wanted.columns.end();
  return transposes ? Region{wanted.columns, wanted.rows} : wanted;
}

Pixels Turning::Run(Pixels source, Region /*wanted*/) const {
  if (transposes) source.Transpose();
  if (mirrors_rows) source.MirrorRows();
  if (mirrors_columns) source.MirrorColumns();
  return source;
}

// Runs are repeated by these numbers, so they must never change.
class Geometry::Chance {
 public:
  explicit Chance(uint64_t seed) : seed_(seed) {}

  void BeginStep() { drawn_ = ++steps_ << 32; }

  double Between(double low, double high) {
    return low + (high - low) * static_cast<double>(DeriveKey({seed_, drawn_++}) >> 11) * 0x1p-53;
  }

  Interval Place(int64_t count, int64_t size) {
    return {std::min(size - count, static_cast<int64_t>(Between(0, static_cast<double>(size - count + 1)))), count};
  }

 private:
  const uint64_t seed_;
  uint64_t steps_ = 0;
  uint64_t drawn_ = 0;
};

absl::StatusOr<Geometry> Geometry::Choose(std::span<const Step> steps, Size stored, int orientation, uint64_t seed) {
  if (stored.height == 0 || stored.width == 0) return absl::OutOfRangeError("it has no pixels; leave it out");
  SF_RETURN_IF_ERROR(CheckPixels("has", stored));
  Geometry geometry(stored);
  geometry.Orient(orientation);
  Chance chance(seed);
  for (const Step& step : steps) {
    SF_RETURN_IF_ERROR(geometry.Take(step, chance));
    // Little of that may be needed. This only keeps the sums within range.
    SF_RETURN_IF_ERROR(CheckPixels("would grow to", geometry.size_, kMostPixels << 12));
  }
  SF_RETURN_IF_ERROR(geometry.FindRegions());
  return geometry;
}

absl::Status Geometry::Take(const Step& step, Chance& chance) {
  switch (step.kind) {
    case Step::Kind::kResize:
      Resize(step.is_shorter_side ? ResizedByShorterSide(size_, step) : step.size, step.filter);
      break;
    case Step::Kind::kCenterCrop:
      Crop({Centred(step.size.height, size_.height), Centred(step.size.width, size_.width)});
      break;
    case Step::Kind::kRandomCrop:
      return CropAtRandom(step, chance);
    case Step::Kind::kRandomResizedCrop:
      Crop(ChooseArea(step, chance));
      Resize(step.size, step.filter);
      break;
    case Step::Kind::kFlip:
      chance.BeginStep();
      if (chance.Between(0, 1) < step.probability) Flip();
      break;
  }
  return absl::OkStatus();
}

absl::Status Geometry::CropAtRandom(const Step& step, Chance& chance) {
  const auto pad = [&](int64_t left, int64_t top, int64_t right, int64_t bottom) {
    Crop({{-top, top + size_.height + bottom}, {-left, left + size_.width + right}}, step.border);
  };
  std::apply(pad, step.padding);
  const int64_t rows_short = std::max<int64_t>(0, step.size.height - size_.height);
  const int64_t columns_short = std::max<int64_t>(0, step.size.width - size_.width);
  if (!step.pads_if_needed && rows_short + columns_short > 0) {
    return absl::OutOfRangeError(absl::StrCat("it has ", size_.height, " by ", size_.width,
                                              " pixels, too few for random_crop; resize it first, or add ",
                                              "pad_if_needed=true"));
  }
  pad(columns_short, rows_short, columns_short, rows_short);
  chance.BeginStep();
  Crop({chance.Place(step.size.height, size_.height), chance.Place(step.size.width, size_.width)});
  return absl::OkStatus();
}

Region Geometry::ChooseArea(const Step& step, Chance& chance) const {
  constexpr int kTries = 10;
  const auto height = static_cast<double>(size_.height);
  const auto width = static_cast<double>(size_.width);
  chance.BeginStep();
  for (int i = 0; i < kTries; ++i) {
    const double area = height * width * chance.Between(step.scale[0], step.scale[1]);
    const double ratio = std::exp(chance.Between(std::log(step.ratio[0]), std::log(step.ratio[1])));
    const Size size{Rounded(std::sqrt(area / ratio)), Rounded(std::sqrt(area * ratio))};
    if (size.height > 0 && size.height <= size_.height && size.width > 0 && size.width <= size_.width) {
      return {chance.Place(size.height, size_.height), chance.Place(size.width, size_.width)};
    }
  }
  // The most of its middle that has such a ratio.
  const int64_t rows = std::clamp<int64_t>(Rounded(width / step.ratio[0]), 1, size_.height);
  const int64_t columns = std::clamp<int64_t>(Rounded(height * step.ratio[1]), 1, size_.width);
  return {{(size_.height - rows) / 2, rows}, {(size_.width - columns) / 2, columns}};
}

void Geometry::Orient(int orientation) {
  const bool transposes = orientation >= 5;
  if (transposes) std::swap(size_.height, size_.width);
  const int mirrors = (orientation - 1) % 4;  // None, the columns, both, or the rows.
  if (orientation > 1) moves_.emplace_back(Turning{size_, transposes, mirrors >= 2, mirrors == 1 || mirrors == 2});
  height_ = static_cast<double>(size_.height);
  width_ = static_cast<double>(size_.width);
}

void Geometry::Crop(Region region, Border border) {
  if (region == Region{{0, size_.height}, {0, size_.width}}) return;
  moves_.emplace_back(Cropping{size_, region, border});
  const double row = height_ / static_cast<double>(size_.height);
  const double column = width_ / static_cast<double>(size_.width);
  top_ += row * static_cast<double>(region.rows.first);
  left_ += column * static_cast<double>(is_flipped_ ? size_.width - region.columns.end() : region.columns.first);
  size_ = region.size();
  height_ = row * static_cast<double>(size_.height);
  width_ = column * static_cast<double>(size_.width);
}

void Geometry::Resize(Size size, Filter filter) {
  if (size != size_) moves_.emplace_back(Resampling{std::exchange(size_, size), size, filter});
}

void Geometry::Flip() {
  moves_.emplace_back(Turning{.to = size_, .mirrors_columns = true});
  is_flipped_ = !is_flipped_;
}

std::array<int64_t, 5> Geometry::Box() const {
  return {Rounded(top_), Rounded(left_), Rounded(height_), Rounded(width_), is_flipped_ ? 1 : 0};
}

absl::Status Geometry::FindRegions() {
  regions_.resize(moves_.size() + 1, {{0, size_.height}, {0, size_.width}});
  uint64_t largest = 0;
  for (size_t i = moves_.size();; --i) {
    SF_RETURN_IF_ERROR(CheckPixels("would grow to", regions_[i].size()));
    largest = std::max(largest, Pixels::BytesFor(regions_[i].size()));
    if (i == 0) break;
    std::visit(
        [&](const auto& move) {
          regions_[i - 1] = move.SourceOf(regions_[i]);
          working_bytes_ = std::max(working_bytes_, move.WorkingBytes(regions_[i]));
        },
        moves_[i - 1]);
  }
  working_bytes_ += 2 * largest;
  return absl::OkStatus();
}

Pixels Geometry::Run(Pixels pixels) const {
  for (size_t i = 0; i < moves_.size(); ++i) {
    pixels = std::visit([&](const auto& move) { return move.Run(std::move(pixels), regions_[i + 1]); }, moves_[i]);
  }
  return pixels;
}

}  // namespace shardfeed::server::image
