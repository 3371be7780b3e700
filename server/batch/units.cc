#include "server/batch/units.h"

#include <algorithm>

#include "server/base/hash.h"
#include "server/format/array/array_reader.h"
#include "server/format/array/stored_ranges.h"

namespace shardfeed::server {
namespace {

// Whether an undecoded row lies in many short runs.
bool IsScattered(const ArrayRef& array, size_t axis) {
  constexpr uint64_t kLongRun = 8 << 10;
  const Encoding& encoding = array.encoding();
  if (encoding.storage == Storage::kUnwritten || encoding.storage == Storage::kInline) return false;
  if (encoding.column_major) return true;
  const Shape& tile = encoding.chunk_shape.empty() ? array.shape() : encoding.chunk_shape;
  uint64_t run = encoding.element_size;
  bool splits_rows = false;
  for (size_t d = 0; d < tile.size(); ++d) {
    if (d > axis) run *= tile[d];
    splits_rows |= d < axis ? array.shape()[d] > 1 : d > axis && tile[d] != array.shape()[d];
  }
  return splits_rows && run < kLongRun;
}

class BandLoader : public UnitLoader {
 public:
  BandLoader(std::shared_ptr<const ResolvedView> view, const Track& track, HelperPool& helpers,
             std::shared_ptr<DecodeMeter> meter)
      : view_(std::move(view)), track_(track), helpers_(helpers), meter_(std::move(meter)) {}

  absl::Status Load(const Unit& unit, std::span<std::byte> out) const override {
    ArrayReader reader(helpers_);
    absl::Status status = reader.Read(track_.field->columns[unit.column].array, track_.view->projection,
                                      Bands(track_, unit.column).Rows(unit.key.number), out.data());
    view_->dataset().chunks_decoded() += reader.chunks_decoded();
    if (meter_ != nullptr && reader.chunks_decoded() > 0) {
      meter_->Note(StableHash().AddBytes(std::as_bytes(std::span(&unit.key, 1))).value());
    }
    return status;
  }

 private:
  const std::shared_ptr<const ResolvedView> view_;
  const Track track_;
  HelperPool& helpers_;
  const std::shared_ptr<DecodeMeter> meter_;
};

}  // namespace

std::vector<Track> TracksOf(const ResolvedView& view) {
  std::vector<Track> tracks;
  for (const ViewField& field : view.fields()) {
    tracks.push_back({&field, field.field});
    if (field.field->sparse_indices != nullptr) tracks.push_back({&field, field.field->sparse_indices.get()});
  }
  return tracks;
}

Bands::Bands(const Track& track, size_t column)
    : array_(track.field->columns[column].array),
      column_(column),
      projection_id_(track.view->projection.id()),
      rows_(track.field->RowCount(column)),
      row_bytes_(track.view->projection.RowElements(array_.shape()) * array_.encoding().element_size),
      height_(std::min(rows_, BandHeight(array_, track.field->axis))),
      access_(IsDecoded(array_.encoding())                            ? Access::kCached
              : height_ > 1 && IsScattered(array_, track.field->axis) ? Access::kCachedIfRoom
                                                                      : Access::kDirect) {
  if (row_bytes_ == 0) access_ = Access::kDirect;
}

Unit Bands::UnitOf(uint64_t band) const {
  return {Key(band), Rows(band).count * row_bytes_, ArrayReader::ScratchBytes(array_.encoding()), column_};
}

std::vector<Unit> UnitsOf(const Track& track, std::span<const Piece> pieces) {
  std::vector<Unit> units;
  for (const Piece& piece : pieces) {
    const Bands bands(track, piece.column);
    if (bands.access() == Access::kDirect) continue;
    for (uint64_t band = piece.rows.first / bands.height(); band * bands.height() < piece.rows.end(); ++band) {
      if (units.empty() || units.back().key != bands.Key(band)) units.push_back(bands.UnitOf(band));
    }
  }
  std::sort(units.begin(), units.end(), [](const Unit& a, const Unit& b) { return a.key < b.key; });
  units.erase(std::unique(units.begin(), units.end(), [](const Unit& a, const Unit& b) { return a.key == b.key; }),
              units.end());
  return units;
}

void AddPieceRanges(const Track& track, const Piece& piece, RangeSet& ranges) {
  const Bands bands(track, piece.column);
  Run rows = piece.rows;
  if (bands.access() != Access::kDirect && rows.count > 0) {
    rows.first = rows.first / bands.height() * bands.height();
    rows.count = bands.Rows((piece.rows.end() - 1) / bands.height()).end() - rows.first;
  }
  WishRows(track.field->columns[piece.column].array, track.view->projection, rows, ranges);
}

std::shared_ptr<const UnitLoader> MakeBandLoader(std::shared_ptr<const ResolvedView> view, const Track& track,
                                                 HelperPool& helpers, std::shared_ptr<DecodeMeter> meter) {
  return std::make_shared<const BandLoader>(std::move(view), track, helpers, std::move(meter));
}

}  // namespace shardfeed::server
