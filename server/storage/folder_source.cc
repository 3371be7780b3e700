#include "server/storage/folder_source.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "common/status.h"
#include "server/base/cache_file.h"
#include "server/base/damage.h"
#include "server/base/weak_map.h"
#include "server/base/wire.h"
#include "server/storage/decompression.h"

namespace shardfeed::server {
namespace {

// It holds the hash of the last listing, for as long as that may be trusted.
std::filesystem::path LastListingPath(const CacheFolder& cache, const std::string& name) {
  return cache.PathOf(name, "listed");
}

std::string PreservedName(const std::string& name, uint64_t hash) { return absl::StrCat(name, "\n", hash); }

// It looks at every folder, and at enough files to notice if many have been rewritten.
std::optional<FolderListing> LastListing(FolderTree& tree, const std::string& name, const CacheFolder& cache) {
  constexpr uint64_t kFilesLookedAt = 4096;
  uint64_t hash = 0;
  if (!FromWire(ReadCacheFile(LastListingPath(cache, name), name).value_or(""), hash)) return std::nullopt;
  std::optional<FolderListing> listing = FolderListing::Load(cache, name, hash);
  for (uint64_t i = 0; listing && i < listing->size(); ++i) {
    if (!listing->IsFolder(i) && i % (1 + listing->size() / kFilesLookedAt) != 0) continue;
    const auto now = tree.StampsOf(std::vector{std::string(listing->PathOf(i))});
    if (!now.ok() || (*now)[0].modified != listing->StampOf(i).modified) return std::nullopt;
  }
  return listing;
}

// A change within one tick of the clock leaves a stamp as it was, and a file may be half written.
bool WasAtRest(const FolderListing& listing, int64_t listed_at) {
  constexpr int64_t kRestNanoseconds = 3'000'000'000;
  for (uint64_t i = 0; i < listing.size(); ++i) {
    if (listing.StampOf(i).modified > listed_at - kRestNanoseconds) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const FolderSource>> FolderSource::Make(std::string name,
                                                                       std::unique_ptr<FolderTree> tree,
                                                                       CacheFolder& cache,
                                                                       std::span<const uint64_t> wanted,
                                                                       std::shared_ptr<const ByteSource> table) {
  std::optional<FolderListing> listing;
  for (size_t i = 0; i < wanted.size() && !listing; ++i) {
    listing = FolderListing::Load(cache, PreservedName(name, wanted[i]), wanted[i]);
  }
  if (!listing) listing = LastListing(*tree, name, cache);
  if (!listing) {
    const int64_t now = absl::GetCurrentTimeNanos();
    SF_ASSIGN_OR_RETURN(listing, FolderListing::Make(*tree, name, cache));
    if (tree->stamps_folders() && WasAtRest(*listing, now)) {
      listing->Save(cache, name);
      cache.Store(LastListingPath(cache, name), name, ToWire(listing->hash()));
    }
  }
  return std::shared_ptr<const FolderSource>(
      new FolderSource(std::move(name), std::move(tree), cache, *std::move(listing), std::move(table)));
}

void FolderSource::Preserve() const { listing_.Save(cache_, PreservedName(name_, listing_.hash())); }

absl::StatusOr<std::shared_ptr<const ByteSource>> FolderSource::OpenFile(uint64_t entry) const {
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> file,
                      tree_->Open(std::string(listing_.PathOf(entry)), listing_.StampOf(entry)));
  if (file->prefetch_room() == 0) return file;
  std::lock_guard lock(mutex_);
  return FindOrMake(fetching_, entry, [&] { return file; });
}

absl::Status FolderSource::ReadPart(uint64_t entry, uint64_t offset, std::span<std::byte> out) const {
  const absl::StatusOr<std::shared_ptr<const ByteSource>> file = OpenFile(entry);
  absl::Status status = !file.ok() || out.empty() ? file.status() : (*file)->ReadAt(offset, out);
  if (status.ok() && offset == 0 && IsCompressed({reinterpret_cast<const char*>(out.data()), out.size()})) {
    status = tree_->CheckContents(std::string(listing_.PathOf(entry)), listing_.StampOf(entry), **file);
  }
  // A file that is rewritten leaves its folder's stamp as it was, and a reload must find it.
  if (std::error_code ignored; IsLastingDamage(status)) {
    std::filesystem::remove(LastListingPath(cache_, name_), ignored);
  }
  return status;
}

absl::Status FolderSource::Read(std::span<const ByteRange> ranges) const {
  SF_RETURN_IF_ERROR(CheckWithin(ranges));
  for (auto [offset, out] : ranges) {
    while (!out.empty()) {
      const uint64_t entry = listing_.EntryAt(offset);
      const ByteSpan own = listing_.BytesOf(entry);
      const uint64_t size = std::min<uint64_t>(out.size(), own.end() - offset);
      SF_RETURN_IF_ERROR(ReadPart(entry, offset - own.offset, out.first(size)));
      offset += size;
      out = out.subspan(size);
    }
  }
  return absl::OkStatus();
}

void FolderSource::Prefetch(ByteSpan bytes, Due due, Tickets& tickets) const {
  for (uint64_t at = bytes.offset; at < std::min(bytes.end(), size());) {
    const uint64_t entry = listing_.EntryAt(at);
    const ByteSpan own = listing_.BytesOf(entry);
    if (const auto file = OpenFile(entry); file.ok()) {
      (*file)->Prefetch({at - own.offset, bytes.end() - at}, due, tickets);
    }
    at = own.end();
  }
}

}  // namespace shardfeed::server
