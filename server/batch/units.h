// The cache holds bands: the whole rows that a row of chunks makes up, so that a sample is one copy away.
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

enum class Access : uint8_t {
  kDirect,        // A row can be read alone.
  kCachedIfRoom,  // It can, but in so many pieces that a band in memory is quicker.
  kCached,        // Reading a row decodes its band.
};

// How one column of a track is cut.
class Bands {
 public:
  Bands(const Track& track, size_t column);

  Access access() const { return access_; }
  uint64_t height() const { return height_; }
  uint64_t row_bytes() const { return row_bytes_; }

  UnitKey Key(uint64_t band) const { return {array_.files_identity(), array_.number(), projection_id_, band}; }
  Run Rows(uint64_t band) const { return {band * height_, std::min(height_, rows_ - band * height_)}; }
  Unit UnitOf(uint64_t band) const;

 private:
  const ArrayRef& array_;
  size_t column_;
  uint64_t projection_id_;
  uint64_t rows_;
  uint64_t row_bytes_;
  uint64_t height_;
  Access access_;
};

// The bands that the pieces touch and that the cache may hold, each once, in stored order.
std::vector<Unit> UnitsOf(const Track& track, std::span<const Piece> pieces);

// Adds what reading the piece will fetch, which is whole bands unless its rows are read alone.
void AddPieceRanges(const Track& track, const Piece& piece, RangeSet& ranges);

// Counts its decoding in the dataset, and in `meter` unless that is null.
std::shared_ptr<const UnitLoader> MakeBandLoader(std::shared_ptr<const ResolvedView> view, const Track& track,
                                                 HelperPool& helpers, std::shared_ptr<DecodeMeter> meter);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_UNITS_H_
