#include "server/batch/units.h"

#include <algorithm>

#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

class TrackLoader : public UnitLoader {
 public:
  TrackLoader(std::shared_ptr<const ResolvedView> view, const Track& track, std::shared_ptr<DecodeMeter> meter)
      : view_(std::move(view)), track_(track), meter_(std::move(meter)) {}

  absl::Status Load(const Unit& unit, Values& out) const override {
    const Column& column = track_.field->columns[unit.column];
    absl::Status status =
        column.file->Read(column, track_.view->projection, TrackUnits(track_, unit.column).Rows(unit.key.number), out);
    view_->dataset().chunks_decoded() += out.units_decoded;
    if (meter_ != nullptr && out.units_decoded > 0) {
      meter_->Note(StableHash().AddBytes(std::as_bytes(std::span(&unit.key, 1))).value());
    }
    return status;
  }

  size_t pool() const override { return view_->dataset().pool(); }

 private:
  const std::shared_ptr<const ResolvedView> view_;
  const Track track_;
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

TrackUnits::TrackUnits(const Track& track, size_t column)
    : column_(track.field->columns[column]),
      place_(column),
      projection_id_(track.view->projection.id()),
      row_bytes_(track.view->projection.RowElements(column_.shape()) * column_.type().element_size) {
  Units::operator=(column_.file->UnitsOf(column_, track.view->projection));
  height = std::min(height, rows);
  if (row_bytes_ == 0) access = Access::kDirect;
}

Unit TrackUnits::UnitOf(uint64_t number) const {
  const UnitCost cost = column_.file->CostOf(column_, number);
  return {Key(number), Rows(number).count * row_bytes_ + cost.viewed_bytes, cost.scratch, place_, cost.viewed_bytes};
}

std::vector<Unit> UnitsOf(const Track& track, std::span<const Piece> pieces) {
  std::vector<Unit> units;
  for (const Piece& piece : pieces) {
    const TrackUnits cut(track, piece.column);
    if (cut.access == Access::kDirect || piece.rows.count == 0) continue;
    for (uint64_t number = cut.NumberOf(piece.rows.first), last = cut.NumberOf(piece.rows.end() - 1); number <= last;
         ++number) {
      if (units.empty() || units.back().key != cut.Key(number)) units.push_back(cut.UnitOf(number));
    }
  }

  std::sort(units.begin(), units.end(), [](const Unit& a, const Unit& b) { return a.key < b.key; });
  units.erase(std::unique(units.begin(), units.end(), [](const Unit& a, const Unit& b) { return a.key == b.key; }),
              units.end());
  return units;
}

void AddPieceRanges(const Track& track, const Piece& piece, RangeSet& ranges) {
  const TrackUnits cut(track, piece.column);
  Run rows = piece.rows;
  if (cut.access != Access::kDirect && rows.count > 0) {
    rows.first = cut.Rows(cut.NumberOf(rows.first)).first;
    rows.count = cut.Rows(cut.NumberOf(piece.rows.end() - 1)).end() - rows.first;
  }
  const Column& column = track.field->columns[piece.column];
  column.file->AddRanges(column, track.view->projection, rows, ranges);
}

std::shared_ptr<const UnitLoader> MakeUnitLoader(std::shared_ptr<const ResolvedView> view, const Track& track,
                                                 std::shared_ptr<DecodeMeter> meter) {
  return std::make_shared<const TrackLoader>(std::move(view), track, std::move(meter));
}

}  // namespace shardfeed::server
