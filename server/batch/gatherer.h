#ifndef SHARDFEED_SERVER_BATCH_GATHERER_H_
#define SHARDFEED_SERVER_BATCH_GATHERER_H_

#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/batch/units.h"
#include "server/format/text/row_reader.h"

namespace shardfeed::server {

// Brings stored rows together, from the cache or straight from their files, on all cores. One thread at a time.
class Gatherer {
 public:
  // A file that changed before now is noticed at its first use, and one that changes later within a second.
  Gatherer(const Resources& resources, std::shared_ptr<const ResolvedView> view);

  const ResolvedView& view() const { return *view_; }
  const std::vector<Track>& tracks() const { return tracks_; }
  const Resources& resources() const { return resources_; }

  // Where decoding is counted from now on.
  void SetMeter(const std::shared_ptr<DecodeMeter>& meter);

  // The size of the pieces' stored elements.
  uint64_t Size(size_t track, std::span<const Piece> pieces) const;

  // Has the next Run write the pieces' stored elements, end to end, to `out`.
  void Add(size_t track, std::span<const Piece> pieces, std::byte* out);
  absl::Status Run();

  // Call before each batch but the first, if a prefetcher works for this.
  void NoteMisses();

  // What the elements of text columns that it has read point to.
  TextArena TakeArena() { return std::exchange(arena_, {}); }

 private:
  struct Read {
    size_t track;
    Piece piece;
    std::byte* out;
    uint64_t size;
    uint64_t offset;  // In its band, or if it `is_part` in its array.
    Access access;
    bool is_part = false;  // It takes only some of the piece's bytes.
  };

  void AddDirect(Read read);
  absl::Status CheckFiles();
  void CopyReady();
  absl::Status RunTasks();
  const ArrayRef& ArrayOf(const Read& read) const {
    return tracks_[read.track].field->columns[read.piece.column].array;
  }
  Tickets FetchAtOnce() const;
  void ShareOutDirect(std::vector<std::span<const Read>>& tasks) const;
  absl::Status ReadDirectly(std::span<const Read> reads);
  absl::Status ReadFromBand(std::span<const Read> reads);

  const Resources resources_;
  const std::shared_ptr<const ResolvedView> view_;
  const std::vector<Track> tracks_;
  const std::chrono::steady_clock::time_point started_;
  std::shared_ptr<DecodeMeter> meter_;
  std::vector<std::shared_ptr<const UnitLoader>> loaders_;
  std::vector<const ArrayRef*> arrays_;
  std::vector<Read> direct_;
  std::vector<Read> cached_;   // Each within one band,
  std::vector<UnitKey> keys_;  // which has this key.
  uint64_t bytes_missed_ = 0;  // By all readers of remote files, as of the last batch.
  bool expects_misses_ = true;
  std::mutex arena_mutex_;
  TextArena arena_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_GATHERER_H_
