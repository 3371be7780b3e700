#include "server/dataset/windows.h"

#include <algorithm>
#include <numeric>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"

namespace shardfeed::server {

absl::Status WindowShape::Validate() const {
  constexpr uint64_t kLargest = uint64_t{1} << 28;
  for (const auto& [name, value] : {std::pair("length", length), {"stride", stride}, {"step", step}}) {
    if (value == 0 || value > kLargest) {
      return InvalidArgument("the window's ", name, " is ", value, "; set it from 1 to 2^28");
    }
  }
  if (std::max(pad_before, pad_after) >= span()) {
    return InvalidArgument("padding of ", CountOf(std::max(pad_before, pad_after), "row"),
                           " would fill a window that spans ", FormatCount(span()),
                           "; lower pad_before and pad_after, or raise the length");
  }
  return absl::OkStatus();
}

uint64_t WindowShape::Hash() const {
  const uint64_t parts[] = {length, stride, step, pad_before, pad_after, across_files ? 1U : 0U};
  return StableHash().AddNumbers(parts).value();
}

absl::StatusOr<std::unique_ptr<const WindowsLayout>> WindowsLayout::Create(std::span<const Field> fields,
                                                                           const Layout& rows, size_t objects,
                                                                           const WindowShape& shape,
                                                                           std::span<const uint64_t> after_gaps) {
  SF_RETURN_IF_ERROR(shape.Validate());
  for (const Field& field : fields) {
    if (field.take == Field::Take::kSlices) {
      return InvalidArgument("the field ", Quoted(field.name),
                             " is cut by offsets, so the dataset has no windows; remove the window");
    }
    if (field.columns.size() != objects && !shape.across_files) {
      return FailedPrecondition(
          "the field ", Quoted(field.name), " has other files than the rest, so a window could ",
          "cross from one of them to the next; if that is intended, set across_files = true in 'window'");
    }
  }
  std::unique_ptr<const WindowsLayout> layout(new WindowsLayout(rows, objects, shape, after_gaps));
  if (layout->samples() > kMaxSamples) return InvalidArgument("there are over 2^56 windows; lower the padding");
  if (layout->samples() > 0 || rows.samples() == 0) return layout;
  const std::vector<uint64_t>& starts = layout->run_rows_;
  uint64_t longest = 0;
  for (size_t i = 1; i < starts.size(); ++i) longest = std::max(longest, starts[i] - starts[i - 1]);
  return FailedPrecondition("no window fits: one spans ", CountOf(shape.span(), "row"), " but the longest run has ",
                            FormatCount(longest), "; shorten the window, ",
                            after_gaps.empty() ? "" : "raise max_time_step, ", "or pad it");
}

WindowsLayout::WindowsLayout(const Layout& rows, size_t objects, const WindowShape& shape,
                             std::span<const uint64_t> after_gaps)
    : rows_(rows), shape_(shape), run_rows_(after_gaps.begin(), after_gaps.end()) {
  run_rows_.insert(run_rows_.end(), {0, rows.samples()});
  for (size_t i = 0; i < objects && !shape.across_files; ++i) run_rows_.push_back(rows.IdsOfObject(i).first);
  std::ranges::sort(run_rows_);
  run_rows_.erase(std::unique(run_rows_.begin(), run_rows_.end()), run_rows_.end());
  for (size_t i = 1; i < run_rows_.size(); ++i) {
    run_windows_.push_back(SaturatingAdd(run_windows_.back(), WindowsIn(run_rows_[i] - run_rows_[i - 1])));
  }
  object_starts_ = {0};
  for (size_t i = 0; i < objects; ++i) object_starts_.push_back(WindowsBefore(rows.IdsOfObject(i).end()));
  constexpr uint64_t kSpansInBlock = 8;
  uint64_t row = 0;
  for (const Segment& stored : rows.file_segments()) {
    const uint64_t end = row + stored.samples;
    segments_.push_back({
        .samples = WindowsBefore(end) - WindowsBefore(row),
        .bytes = stored.bytes,
        .block_multiple = DivideRoundingUp(stored.block_multiple, shape.stride),
        .least_block = DivideRoundingUp(kSpansInBlock * shape.span(), shape.stride),
    });
    row = end;
  }
}

uint64_t WindowsLayout::WindowsIn(uint64_t rows) const {
  const uint64_t padded = rows + shape_.pad_before + shape_.pad_after;
  return rows == 0 || padded < shape_.span() ? 0 : (padded - shape_.span()) / shape_.stride + 1;
}

// The windows whose first stored row comes before this one.
uint64_t WindowsLayout::WindowsBefore(uint64_t row) const {
  const size_t run = std::ranges::upper_bound(run_rows_, row) - run_rows_.begin() - 1;
  if (row == run_rows_[run]) return run_windows_[run];
  return std::min(run_windows_[run + 1],
                  run_windows_[run] + DivideRoundingUp(row - run_rows_[run] + shape_.pad_before, shape_.stride));
}

WindowsLayout::Placement WindowsLayout::Place(uint64_t id) const {
  const size_t run = std::ranges::upper_bound(run_windows_, id) - run_windows_.begin() - 1;
  const IdRange stored{run_rows_[run], run_rows_[run + 1] - run_rows_[run]};
  return {stored, stored.first + (id - run_windows_[run]) * shape_.stride, run_windows_[run + 1] - id};
}

std::pair<uint64_t, uint64_t> WindowsLayout::EndsOf(uint64_t id) const {
  const Placement place = Place(id);
  return {StoredRow(place, 0), StoredRow(place, shape_.span() - 1)};
}

uint64_t WindowsLayout::StoredRow(const Placement& place, uint64_t distance) const {
  const uint64_t padded = std::max(place.start + distance, place.stored.first + shape_.pad_before);
  return std::min(padded - shape_.pad_before, place.stored.end() - 1);
}

void WindowsLayout::FillMask(uint64_t id, std::span<bool> mask) const {
  const Placement place = Place(id);
  for (size_t i = 0; i < mask.size(); ++i) {
    mask[i] = StoredRow(place, i * shape_.step) + shape_.pad_before == place.start + i * shape_.step;
  }
}

SampleLocation WindowsLayout::SourceOf(uint64_t id) const { return rows_.SourceOf(StoredRow(Place(id), 0)); }

void WindowsLayout::Locate(const Field& field, const FieldWindow& window, uint64_t id,
                           std::vector<Piece>& pieces) const {
  if (field.take == Field::Take::kWhole) return AddWhole(field, {id, 1}, pieces);
  const Placement place = Place(id);
  const uint64_t end = *window.offset + *window.length;
  for (uint64_t i = *window.offset; i < end;) {
    const uint64_t row = StoredRow(place, i * shape_.step);
    const bool goes_on = shape_.step == 1 && row + shape_.pad_before == place.start + i;
    const uint64_t count = goes_on ? std::min(end - i, place.stored.end() - row) : 1;
    field.AddRows({row, count}, pieces);
    i += count;
  }
}

void WindowsLayout::Cover(const Field& field, const FieldWindow& window, IdRange ids,
                          std::vector<Piece>& pieces) const {
  if (field.take == Field::Take::kWhole) return AddWhole(field, ids, pieces);
  const uint64_t near = *window.offset * shape_.step;
  const uint64_t far = near + (*window.length - 1) * shape_.step;
  const bool leaves_gaps = shape_.stride > *window.length || std::gcd(shape_.stride, shape_.step) > 1;
  for (uint64_t id = ids.first; id < ids.end();) {
    if (leaves_gaps) {
      Locate(field, window, id++, pieces);
      continue;
    }
    const Placement place = Place(id);
    const uint64_t windows = std::min(place.ids_left, ids.end() - id);
    const uint64_t first = StoredRow(place, near);
    field.AddRows({first, StoredRow(place, (windows - 1) * shape_.stride + far) + 1 - first}, pieces);
    id += windows;
  }
}

bool WindowsLayout::SharesUnits(const Field& field, const FieldWindow& window, uint64_t unit_height) const {
  return field.take == Field::Take::kWhole || unit_height > 1 || shape_.stride <= (*window.length - 1) * shape_.step;
}

}  // namespace shardfeed::server
