#include "server/stream/source/prefetcher.h"

#include <algorithm>
#include <unordered_set>

#include "common/buffer.h"

namespace shardfeed::server {
namespace {

// Enough to keep a fast link busy through a long round trip.
constexpr uint64_t kBytesAhead = 96 << 20;
constexpr uint64_t kPoolsAhead = 3;
constexpr uint64_t kWindowsAhead = 12;
constexpr uint64_t kMostWindows = 1024;
constexpr uint64_t kMostSamplesInWindow = 16'384;
// Where most of the files will be read and kept, small ranges are fetched with their neighbours.
constexpr uint64_t kNeighbourhood = 256 << 10;

bool RefersIntoFile(const Column& column) { return column.file->LocatesValues(column); }

// Whether the tracks take most of what their files hold, and those fit in `room`.
bool TakeMostOfFilesThatFit(std::span<const Track> tracks, uint64_t room) {
  std::unordered_set<const Array*> taken;
  std::unordered_set<const Shard*> files;
  for (const Track& track : tracks) {
    for (const Column& column : track.field->columns) {
      if (column.member == nullptr) continue;
      if (column.others != nullptr) return false;
      files.insert(column.file);
      if (track.view->projection.is_plain() && track.view->rows_pick.IsAll()) taken.insert(column.array);
    }
  }
  uint64_t stored = 0;
  uint64_t wanted = 0;
  uint64_t unwanted = 0;
  for (const Shard* file : files) {
    stored += file->source()->size();
    for (const Array& array : file->tree().arrays) {
      uint64_t& sum = taken.contains(&array) ? wanted : unwanted;
      sum = SaturatingAdd(sum, file->OwnBytes(array));
    }
  }
  return stored <= room && unwanted <= wanted / 4;
}

}  // namespace

Prefetcher::Prefetcher(std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order,
                       const Schedule& schedule, uint64_t streams_in_job)
    : view_(std::move(view)),
      order_(std::move(order)),
      schedule_(schedule),
      streams_in_job_(streams_in_job),
      tracks_(TracksOf(*view_)),
      reader_(order_) {
  ChooseMethod();
}

void Prefetcher::Advance(uint64_t batch) {
  constexpr int kWindowsAtOnce = 4;
  constexpr std::chrono::milliseconds kRoundTrip(100);
  if (tracks_.empty()) return;
  next_batch_ = std::max(next_batch_, batch);
  while (!windows_.empty() && (windows_.size() > 1 ? windows_[1].first_batch : next_batch_) <= batch) {
    bytes_ahead_ -= windows_.front().bytes;
    windows_.pop_front();
  }
  for (int added = 0; added < kWindowsAtOnce && HasRoom(); ++added) AddWindow();
  const auto window =
      std::find_if(windows_.begin(), windows_.end(), [](const Window& each) { return !each.references.empty(); });
  if (window != windows_.end() &&
      (window == windows_.begin() || std::chrono::steady_clock::now() - window->asked > kRoundTrip)) {
    Send(ValueRangesFor(std::exchange(window->references, {})), *window);
  }
}

bool Prefetcher::HasRoom() const {
  return next_batch_ < schedule_.batches() &&
         (windows_.empty() || (bytes_ahead_ < most_ahead_ && windows_.size() < kMostWindows));
}

void Prefetcher::AddWindow() {
  Window& window = windows_.emplace_back(Window{.first_batch = next_batch_, .asked = std::chrono::steady_clock::now()});
  Pieces pieces = by_pools_ ? NextPools() : NextBatches();
  RangeSet ranges = RangesFor(pieces);
  const uint64_t referred = ReferredBytes(pieces);
  window.bytes = ranges.Bytes() + referred;
  bytes_ahead_ += window.bytes;
  Send(std::move(ranges), window);
  if (referred > 0) window.references = std::move(pieces);
}

void Prefetcher::Send(RangeSet ranges, Window& window) {
  due_ = std::max(due_, std::chrono::steady_clock::now());
  ranges.Send(due_, window.tickets);
}

uint64_t Prefetcher::ReferredBytes(const Pieces& pieces) const {
  uint64_t bytes = 0;
  for (size_t t = 0; t < tracks_.size(); ++t) {
    for (const Piece& piece : pieces[t]) {
      if (RefersIntoFile(tracks_[t].field->columns[piece.column])) bytes += tracks_[t].field->StoredBytes(piece);
    }
  }
  return bytes;
}

void Prefetcher::ChooseMethod() {
  const OrderSpec& spec = order_->spec();
  const uint64_t room = view_->dataset().prefetch_room();
  // Other lanes may be another daemon's.
  widens_ = spec.settings.lanes == 1 &&
            2 * std::min(spec.range.count, order_->places().count) >= view_->samples().layout().samples() &&
            TakeMostOfFilesThatFit(tracks_, room);
  const auto is_decoded_by_pools = [this](const Track& track) { return order_->RoomOf(track)->by_pools; };
  if (spec.settings.has_pools() && (order_->blocks().count() < order_->places().count ||
                                    std::any_of(tracks_.begin(), tracks_.end(), is_decoded_by_pools))) {
    const Step first = schedule_[0];
    Pieces pieces(tracks_.size());
    AddPool(EpochOf(first).order.PoolAt(schedule_.Position(first, 0)), pieces);
    const uint64_t pool_bytes =
        SaturatingMultiply(RangesFor(pieces).Bytes() + ReferredBytes(pieces), schedule_.Lanes().size());

    by_pools_ = pool_bytes <= room;
    // The last window begins below this.
    most_ahead_ = std::min(std::max(kBytesAhead, (kPoolsAhead - 1) * pool_bytes), room - std::min(room, pool_bytes));
  }
  if (by_pools_) return;
  // What was decoded for an earlier batch of the pool would be fetched again.
  std::erase_if(tracks_, is_decoded_by_pools);
  most_ahead_ = std::min(kBytesAhead, room / streams_in_job_);
}

const Epoch& Prefetcher::EpochOf(const Step& step) {
  if (epoch_ == nullptr || epoch_->number != step.epoch) {
    epoch_ = reader_.EpochOf(step.epoch);
    lane_ends_.clear();
  }
  return *epoch_;
}

void Prefetcher::AddPool(size_t pool, Pieces& pieces) const {
  for (size_t t = 0; t < tracks_.size(); ++t) order_->AddPoolPieces(*epoch_, pool, tracks_[t], pieces[t]);
}

// The pools that the next batch enters. Moves on to the batch that leaves one.
Prefetcher::Pieces Prefetcher::NextPools() {
  Pieces pieces(tracks_.size());
  const Step step = schedule_[next_batch_];
  const EpochOrder& order = EpochOf(step).order;
  for (uint64_t sample = 0; sample < step.valid; ++sample) {
    const uint64_t position = schedule_.Position(step, sample);
    const auto [end, is_new] = lane_ends_.try_emplace(position % order_->spec().settings.lanes);
    if (!is_new && position <= end->second) continue;
    end->second = order.pool(order.PoolAt(position)).last_position;
    AddPool(order.PoolAt(position), pieces);
  }
  uint64_t covered = lane_ends_.size() < schedule_.Lanes().size() ? 0 : kSaturated;
  for (const auto& [lane, end] : lane_ends_) covered = std::min(covered, end);
  uint64_t high = schedule_.batches();
  for (++next_batch_; next_batch_ < high;) {
    const uint64_t middle = next_batch_ + (high - next_batch_) / 2;
    const Step later = schedule_[middle];
    const bool is_covered =
        later.epoch == step.epoch && (later.valid == 0 || schedule_.Position(later, later.valid - 1) <= covered);
    is_covered ? next_batch_ = middle + 1 : high = middle;
  }
  return pieces;
}

Prefetcher::Pieces Prefetcher::NextBatches() {
  Pieces pieces(tracks_.size());
  const uint64_t sample_bytes = std::max(DiskCache::kPage, order_->blocks().total_bytes() / order_->places().count);
  const uint64_t wanted = std::clamp<uint64_t>(most_ahead_ / kWindowsAhead / sample_bytes, 1, kMostSamplesInWindow);
  for (uint64_t samples = 0; samples < wanted && next_batch_ < schedule_.batches(); ++next_batch_) {
    const Step step = schedule_[next_batch_];
    for (uint64_t i = 0; i < step.samples; ++i, ++samples) {
      const uint64_t id = reader_.IdAt({step.epoch, schedule_.Position(step, i)});
      for (size_t t = 0; t < tracks_.size(); ++t) {
        LocateRows(view_->samples().layout(), *tracks_[t].view, id, pieces[t]);
      }
    }
  }
  return pieces;
}

RangeSet Prefetcher::RangesFor(const Pieces& pieces) const {
  // Files come in the order in which a pool's units are decoded.
  std::vector<std::pair<const Track*, const Piece*>> all;
  for (size_t t = 0; t < tracks_.size(); ++t) {
    for (const Piece& piece : pieces[t]) all.emplace_back(&tracks_[t], &piece);
  }
  const auto file_of = [](const auto& each) -> const Shard& {
    return *each.first->field->columns[each.second->column].file;
  };
  std::stable_sort(all.begin(), all.end(),
                   [&](const auto& a, const auto& b) { return file_of(a).identity() < file_of(b).identity(); });
  RangeSet ranges;
  for (const auto& [track, piece] : all) AddPieceRanges(*track, *piece, ranges);
  if (widens_) ranges.Widen(kNeighbourhood);
  return ranges;
}

// It reads the references, and so waits for them.
RangeSet Prefetcher::ValueRangesFor(const Pieces& pieces) const {
  RangeSet ranges;
  for (size_t t = 0; t < tracks_.size(); ++t) {
    for (const Piece& piece : pieces[t]) {
      const Column& column = tracks_[t].field->columns[piece.column];
      if (!RefersIntoFile(column) || !column.file->is_remote()) continue;
      const TrackUnits units(tracks_[t], piece.column);
      if (!by_pools_ && units.access == Access::kCached) continue;
      Values references{Buffer(piece.rows.count * units.row_bytes())};
      if (!column.file->Read(column, tracks_[t].view->projection, piece.rows, references).ok()) return ranges;
      const std::vector<uint64_t> offsets = ValueOffsets(*column.member);
      for (size_t at = 0; at < references.elements.size(); at += column.type().element_size) {
        for (const uint64_t offset : offsets) {
          column.file->AddValueRange(column, references.elements.data() + at + offset, ranges);
        }
      }
    }
  }
  return ranges;
}

}  // namespace shardfeed::server
