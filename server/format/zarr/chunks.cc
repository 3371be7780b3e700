#include "server/format/zarr/chunks.h"

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/base/weak_map.h"
#include "server/storage/disk_cache.h"

namespace shardfeed::server {
namespace {

absl::Status DamagedChunkFile(const ByteSource& file, const absl::Status& cause) {
  if (cause.ok()) return cause;
  return DataLoss(Printable(file.name()), ": the chunk is damaged: ", cause.message(), "; restore it from a good copy");
}

}  // namespace

// Finds where a chunk lies, which takes a round trip or two, and then has it fetched.
struct Chunks::Lookup : FetchQueue::Job {
  Lookup(std::shared_ptr<const Chunks> owner, uint64_t number, Due due)
      : Job(1), chunks(std::move(owner)), number(number), due(due) {}

  void Run() override {
    const absl::StatusOr<Place> place = chunks->Find(number, false);
    if (place.ok() && place->file != nullptr) place->file->Prefetch(place->bytes, due, tickets);
  }

  const std::shared_ptr<const Chunks> chunks;
  const uint64_t number;
  const Due due;
  Tickets tickets;
};

// Slots that are a page or less apart would be fetched as one run.
Chunks::Chunks(ChunkLayout layout, std::shared_ptr<const ByteSource> store, std::shared_ptr<const KeyStore> keys,
               FetchQueue& lookups)
    : layout_(std::move(layout)),
      store_(std::move(store)),
      keys_(std::move(keys)),
      lookups_(lookups),
      slot_(std::max(layout_.chunk().bytes(), 2 * DiskCache::kPage)) {
  for (size_t d = 0; d < layout_.shape.size(); ++d) {
    grid_.push_back(DivideRoundingUp(layout_.shape[d], layout_.chunk().shape[d]));
  }
}

uint64_t Chunks::size() const { return SaturatingProduct(grid_, slot_); }

absl::Status Chunks::Read(std::span<const ByteRange> /*ranges*/) const {
  return absl::InternalError(Printable(name()) + ": its chunks have no bytes to read by range; report this as a bug");
}

absl::StatusOr<Chunks::Place> Chunks::Find(uint64_t number, bool afresh) const {
  const ShardingCodec* sharding = layout_.codecs.sharding();
  std::string key;
  uint64_t inner = 0;
  for (uint64_t d = grid_.size(), stride = 1; d-- > 0; number /= grid_[d]) {
    const uint64_t in_shard = sharding == nullptr ? 1 : sharding->grid[d];
    key = absl::StrCat(d > 0 || layout_.has_prefix ? layout_.separator : "", number % grid_[d] / in_shard, key);
    inner += number % grid_[d] % in_shard * std::exchange(stride, stride * in_shard);
  }
  key = absl::StrCat(layout_.folder, layout_.has_prefix ? "c" : key.empty() ? "0" : "", key);
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> file, keys_->Open(key, afresh));
  if (file == nullptr) return Place();
  if (sharding == nullptr) return Place{file, {0, file->size()}};
  SF_ASSIGN_OR_RETURN(const Index index, IndexOf(*file));
  return ShardingCodec::IsAbsent((*index)[inner]) ? Place() : Place{std::move(file), (*index)[inner]};
}

absl::StatusOr<Chunks::Index> Chunks::IndexOf(const ByteSource& shard) const {
  constexpr uint64_t kRoomForIndexes = 4 << 20;
  const ShardingCodec& sharding = *layout_.codecs.sharding();
  const std::string key = absl::StrCat(shard.name(), "\n", shard.version());
  if (std::lock_guard lock(mutex_); indexes_.contains(key)) return indexes_[key];
  const absl::StatusOr<ByteSpan> place = sharding.PlaceOfIndex(shard.size());
  SF_RETURN_IF_ERROR(DamagedChunkFile(shard, place.status()));
  const Buffer stored(place->size);
  SF_RETURN_IF_ERROR(shard.ReadAt(place->offset, stored.span()));
  absl::StatusOr<ShardingCodec::Index> index = sharding.DecodeIndex(stored.span(), shard.size());
  SF_RETURN_IF_ERROR(DamagedChunkFile(shard, index.status()));
  std::lock_guard lock(mutex_);
  if (indexes_.size() * (place->size + key.size()) > kRoomForIndexes) indexes_.clear();
  return indexes_[key] = std::make_shared<const ShardingCodec::Index>(*std::move(index));
}

absl::StatusOr<bool> Chunks::DecodeOnce(uint64_t number, bool afresh, std::span<std::byte> out, Arena& arena) const {
  SF_ASSIGN_OR_RETURN(const Place place, Find(number, afresh));
  if (place.file == nullptr) return false;
  const ByteSource& file = *place.file;
  if (place.bytes.size > (layout_.stored.holds_views ? kMaxChunkBytes : 32 * out.size() + (1 << 20))) {
    return DamagedChunkFile(file,
                            DataLoss(CountOf(place.bytes.size, "byte"), " are stored for ", FormatCount(out.size())));
  }
  const Buffer stored(place.bytes.size);
  SF_RETURN_IF_ERROR(file.ReadAt(place.bytes.offset, stored.span()));
  const ShardingCodec* sharding = layout_.codecs.sharding();
  SF_RETURN_IF_ERROR(DamagedChunkFile(
      file, (sharding == nullptr ? layout_.codecs : sharding->codecs).Decode(stored.span(), out, arena)));
  return true;
}

// A chunk that has been rewritten since it was looked up is read as it is now.
absl::StatusOr<bool> Chunks::Decode(uint64_t number, std::span<std::byte> out, Arena& arena) const {
  absl::StatusOr<bool> is_there = DecodeOnce(number, false, out, arena);
  return IsLastingDamage(is_there.status()) ? DecodeOnce(number, true, out, arena) : is_there;
}

void Chunks::Prefetch(ByteSpan bytes, Due due, Tickets& tickets) const {
  std::lock_guard lock(mutex_);
  for (uint64_t number = bytes.offset / slot_; number * slot_ < std::min(bytes.end(), size()); ++number) {
    const std::shared_ptr<Lookup> lookup =
        FindOrMake(pending_, number, [&] { return std::make_shared<Lookup>(shared_from_this(), number, due); });
    lookups_.Add(lookup, due);
    tickets.push_back(lookup);
  }
}

absl::Status Chunks::Await(ByteSpan bytes) const {
  for (uint64_t number = DivideRoundingUp(bytes.offset, slot_); number * slot_ < bytes.end(); ++number) {
    SF_ASSIGN_OR_RETURN(const Place place, Find(number, false));
    for (uint64_t at = place.bytes.offset; at < place.bytes.end(); at += DiskCache::kCell) {
      SF_RETURN_IF_ERROR(place.file->Await({at, std::min(DiskCache::kCell, place.bytes.end() - at)}));
    }
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
