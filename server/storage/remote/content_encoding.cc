#include "server/storage/remote/content_encoding.h"

#include "common/status.h"
#include "server/base/cache_file.h"
#include "server/base/wire.h"
#include "server/storage/cached_copy.h"
#include "server/storage/decompression.h"

namespace shardfeed::server {

absl::StatusOr<bool> IsEncoded(StoreClient& store, const Url& url, const ObjectInfo& info, const ByteSource& stored) {
  if (info.encoding == ObjectInfo::Encoding::kPlain) return false;
  SF_ASSIGN_OR_RETURN(const std::string head, stored.ReadHead(kCompressionHead));
  if (!IsCompressed(head) || info.encoding == ObjectInfo::Encoding::kCompressed) return IsCompressed(head);
  SF_ASSIGN_OR_RETURN(const ObjectInfo whole, store.StoreOf(url).Stat(url, nullptr));
  return whole.encoding == ObjectInfo::Encoding::kCompressed;
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenDecoded(FileResources& resources,
                                                              std::shared_ptr<const ByteSource> stored,
                                                              std::optional<uint64_t> size) {
  CopySpec spec{stored->name(), stored->version() + " decoded", "it is stored with a Content-Encoding",
                [stored](ByteSink sink) { return ExpandInto(*stored, sink); }, stored};
  CacheFolder& notes = resources.network.notes;
  const std::filesystem::path path = notes.PathOf(spec.name, "size");
  const std::string key = absl::StrCat("decoded size 1\n", spec.name, "\n", spec.version);
  if (!size && !FromWire(ReadCacheFile(path, key).value_or(""), size.emplace())) {
    size = 0;
    SF_RETURN_IF_ERROR(spec.produce([&](uint64_t offset, absl::string_view bytes) {
      size = offset + bytes.size();
      return absl::OkStatus();
    }));
    notes.Store(path, key, ToWire(*size));
  }
  return DeferCopy(resources.disk, resources.ExpansionsOf(*stored), std::move(spec), *size);
}

}  // namespace shardfeed::server
