#ifndef SHARDFEED_SERVER_BATCH_GATHERER_H_
#define SHARDFEED_SERVER_BATCH_GATHERER_H_

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/batch/batch_room.h"
#include "server/batch/units.h"

namespace shardfeed::server {

// Brings stored rows together, from the cache or straight from their files, on all cores. One thread at a time.
class Gatherer {
 public:
  // A file that changed before now is noticed at its first use, and one that changes later within a second.
  Gatherer(const Resources& resources, std::shared_ptr<const ResolvedView> view);

  const ResolvedView& view() const { return *view_; }
  const std::vector<Track>& tracks() const { return tracks_; }
  // A field's first. A sparse matrix's column numbers are the next.
  size_t TrackOf(size_t field) const { return first_tracks_[field]; }

  const Resources& resources() const { return resources_; }

  // Where decoding is counted from now on.
  void SetMeter(const std::shared_ptr<DecodeMeter>& meter);

  // The size of the pieces' stored elements.
  uint64_t Size(size_t track, std::span<const Piece> pieces) const;

  // Has the next Run write the pieces' stored elements, end to end, to `out`.
  void Add(size_t track, std::span<const Piece> pieces, std::byte* out);
  absl::Status Run(BatchRoom& room);

  // Call before each batch but the first, if a prefetcher works for this.
  void NoteMisses();

  // What the views among the elements that it has written point to.
  Arena TakeArena() { return std::exchange(arena_, {}); }

 private:
  struct Read {
    size_t track;
    Piece piece;
    std::byte* out;
    uint64_t size;
    uint64_t offset;  // In its unit, or if it `is_part` in its array.
    Access access;
  };

  // Within one unit.
  struct CachedRead : Read {
    uint64_t unit;
    uint64_t row_in_unit;
  };

  struct FileRead : Read {
    bool is_part = false;  // It takes only some of the piece's bytes.
    const Shard* file = nullptr;
    DirectRead plan;
  };

  const Column& ColumnOf(const Read& read) const { return tracks_[read.track].field->columns[read.piece.column]; }
  void AddDirect(const Read& whole);
  absl::Status CheckFiles();
  absl::Status Copy(const CachedRead& read, const Values& unit, BatchRoom& room, Arena& arena) const;
  absl::Status CopyReady(BatchRoom& room);
  absl::Status RunTasks(BatchRoom& room);
  Tickets FetchAtOnce() const;
  std::vector<std::span<const FileRead>> ShareOutDirect() const;
  absl::Status ReadDirectly(std::span<const FileRead> reads, BatchRoom& room);
  absl::Status ReadFromUnit(std::span<const CachedRead> reads, BatchRoom& room);
  absl::Status UseUnit(const Unit& unit, const UnitLoader& loader, absl::FunctionRef<void(const Values&)> use);
  void Keep(Arena arena);

  const Resources resources_;
  const std::shared_ptr<const ResolvedView> view_;
  const std::vector<Track> tracks_;
  std::vector<size_t> first_tracks_;
  const std::chrono::steady_clock::time_point started_;
  std::shared_ptr<DecodeMeter> meter_;
  std::vector<std::shared_ptr<const UnitLoader>> loaders_;
  std::vector<const Column*> columns_;
  std::vector<FileRead> direct_;
  std::vector<CachedRead> cached_;
  std::vector<UnitKey> keys_;  // Of their units.
  uint64_t bytes_missed_ = 0;  // By all readers of remote files, as of the last batch.
  bool expects_misses_ = true;
  std::mutex damage_mutex_;
  // Units that could not be decoded, and whether that has happened twice. Then they are not tried again.
  std::map<UnitKey, std::pair<absl::Status, bool>> damaged_;
  std::mutex arena_mutex_;
  Arena arena_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_GATHERER_H_
