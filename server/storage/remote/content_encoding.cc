#include "server/storage/remote/content_encoding.h"

#include "common/status.h"
#include "common/text.h"
#include "server/base/cache_file.h"
#include "server/base/wire.h"
#include "server/storage/cached_copy.h"
#include "server/storage/decompression.h"

namespace shardfeed::server {

absl::StatusOr<bool> IsEncoded(StoreClient& store, const Url& url, const ObjectInfo& info, const ByteSource& stored) {
  if (info.encoding == ObjectInfo::Encoding::kPlain) return false;
  if (info.encoding == ObjectInfo::Encoding::kUnsupported) {
    return Unimplemented(Printable(stored.name()),
                         ": its Content-Encoding is not supported; store it with gzip or with none");
  }
  CacheFolder& notes = store.network().notes;
  const std::filesystem::path path = notes.PathOf(stored.name(), "encoding");
  const std::string key = absl::StrCat("is encoded 1\n", stored.name(), "\n", stored.version());
  bool is_encoded = false;
  if (FromWire(ReadCacheFile(path, key).value_or(""), is_encoded)) return is_encoded;
  SF_ASSIGN_OR_RETURN(const std::string head, stored.ReadHead(kCompressionHead));
  is_encoded = IsCompressed(head);
  if (is_encoded && info.encoding == ObjectInfo::Encoding::kUnknown) {
    SF_ASSIGN_OR_RETURN(const ObjectInfo whole, store.StoreOf(url).Stat(url, nullptr));
    is_encoded = whole.encoding == ObjectInfo::Encoding::kCompressed;
  }
  notes.Store(path, key, ToWire(is_encoded));
  return is_encoded;
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenDecoded(FileResources& resources,
                                                              const std::shared_ptr<const ByteSource>& stored,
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
