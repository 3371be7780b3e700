#include "server/format/index_store.h"

#include "common/status.h"
#include "server/base/cache_file.h"
#include "server/format/detection.h"
#include "server/format/formats.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

// Part of every cache key. Raise it when a structure that all formats' indexes hold changes.
constexpr int kIndexVersion = 5;

}  // namespace

std::string IndexStore::IndexName(const std::string& file, const FormatOptions& options) {
  return file + ExpectedFormat(file, options).OptionsKey(options);
}

Opening IndexStore::Prepare(std::shared_ptr<const ByteSource> source, const FormatOptions& options) {
  TableName index{IndexName(source->name(), options)};
  index.key = absl::StrCat(kIndexVersion, "\n", index.name, "\n", source->version());
  return {std::move(source), options, {resources_, helpers_, cache_}, std::move(index)};
}

absl::StatusOr<std::shared_ptr<const Shard>> IndexStore::Open(std::shared_ptr<const ByteSource> source,
                                                              const FormatOptions& options,
                                                              std::atomic<uint64_t>* items) {
  Opening opening = Prepare(std::move(source), options);
  opening.items = items;
  std::unique_lock slots_lock(mutex_);
  Slot& slot = slots_[opening.index_name.name];
  slots_lock.unlock();
  std::lock_guard lock(slot.mutex);
  // A remote file is read with its own dataset's credentials.
  std::shared_ptr<const Shard> file = slot.file.lock();
  if (file != nullptr && file->identity() == opening.identity() &&
      (!IsUrl(file->name()) || file->source() == opening.source)) {
    return file;
  }
  SF_ASSIGN_OR_RETURN(file, LoadOrIndex(opening));
  slot.file = file;
  return file;
}

absl::StatusOr<std::unique_ptr<const Shard>> IndexStore::LoadOrIndex(const Opening& opening) {
  const auto& [name, key] = opening.index_name;
  const std::string cached = ReadCacheFile(cache_.PathOf(name, "index"), key).value_or("");
  SF_ASSIGN_OR_RETURN(std::unique_ptr<const Shard> shard, LoadWithFormat(opening, cached));
  if (shard != nullptr) return shard;
  const Tickets tickets = opening.source->folder() == nullptr ? PrefetchEnds(*opening.source) : Tickets();
  SF_ASSIGN_OR_RETURN(const Format* format, DetectFormat(*opening.source, opening.options));
  SF_ASSIGN_OR_RETURN(shard, format->Index(opening));
  Store(opening, *shard);
  return shard;
}

void IndexStore::Store(const Opening& opening, const Shard& shard) {
  cache_.Store(cache_.PathOf(opening.index_name.name, "index"), opening.index_name.key, SaveWithFormat(shard));
}

}  // namespace shardfeed::server
