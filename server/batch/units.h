// The cache holds units of whole rows, after the view's slices, so that a sample is one copy away.
#ifndef SHARDFEED_SERVER_BATCH_UNITS_H_
#define SHARDFEED_SERVER_BATCH_UNITS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "server/batch/decode_meter.h"
#include "server/batch/resources.h"
#include "server/batch/unit_cache.h"
#include "server/storage/range_set.h"
#include "server/view/view.h"

namespace shardfeed::server {

// Stored rows that a view reads. A field has one track; a sparse matrix has a second, for its column numbers.
struct Track {
  const ViewField* view;
  const Field* field;
};
std::vector<Track> TracksOf(const ResolvedView& view);

// How one column of a track is cut.
class TrackUnits : public Units {
 public:
  TrackUnits(const Track& track, size_t column);

  size_t column() const { return place_; }
  uint64_t row_bytes() const { return row_bytes_; }

  UnitKey Key(uint64_t number) const { return {column_.files_identity(), column_.number(), projection_id_, number}; }
  Unit UnitOf(uint64_t number) const;

 private:
  const Column& column_;
  size_t place_;
  uint64_t projection_id_;
  uint64_t row_bytes_;
};

// The units that the pieces touch and that the cache may hold, each once, in stored order.
std::vector<Unit> UnitsOf(const Track& track, std::span<const Piece> pieces);

// Adds what reading the piece will fetch, which is whole units unless its rows are read alone.
void AddPieceRanges(const Track& track, const Piece& piece, RangeSet& ranges);

// Counts its decoding in the dataset, and in `meter` unless that is null.
std::shared_ptr<const UnitLoader> MakeUnitLoader(std::shared_ptr<const ResolvedView> view, const Track& track,
                                                 std::shared_ptr<DecodeMeter> meter);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_UNITS_H_
