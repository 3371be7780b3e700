#include "server/format/zarr/zarr_format.h"

#include <algorithm>
#include <set>

#include "common/status.h"
#include "server/format/array/array_shard.h"
#include "server/format/zarr/zarr_shard.h"
#include "server/storage/zip.h"

namespace shardfeed::server {
namespace {

// Its own, so that no field has both its columns and another format's.
absl::StatusOr<std::optional<ValueRule>> ChooseZarrRule(const FieldRequest& request, std::span<const Column> columns) {
  return CheckNothingDeclared(request, columns);
}

class Zarr : public Format {
 public:
  Zarr()
      : Format({.name = "zarr",
                .endings = {{".zarr", Ending::kArchiveRank}, {".zarr.zip", Ending::kArchiveRank}},
                .choose_rule = ChooseZarrRule,
                .marks = {kVersion3Key, kGroupKey, kArrayKey},
                .is_table = false,
                .starts_with_name = true}) {}

  std::string IndexVersion() const override { return "1"; }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const KeyStore> keys, KeysOf(opening.source));
    SF_ASSIGN_OR_RETURN(const Hierarchy hierarchy, Hierarchy::Read(*keys, *opening.source, opening.items));
    Opening versioned = opening;
    absl::StrAppend(&versioned.index_name.key, "\n", hierarchy.version);
    return std::make_unique<ZarrShard>(*this, versioned, hierarchy, std::move(keys));
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    return saved == ZarrShard::kSaved ? Index(opening) : nullptr;
  }

 private:
  // In a zip archive, the store may lie in a folder.
  absl::StatusOr<std::shared_ptr<const KeyStore>> KeysOf(const std::shared_ptr<const ByteSource>& source) const {
    if (source->keys() != nullptr) return source->keys();
    SF_ASSIGN_OR_RETURN(ZipArchive zip, ZipArchive::Open(source));
    std::set<std::pair<size_t, std::string>> folders;  // With their depths.
    for (const ZipArchive::Member& member : zip.members()) {
      const size_t name = member.name.rfind('/') + 1;
      if (std::ranges::count(traits().marks, member.name.substr(name)) > 0) {
        folders.emplace(std::ranges::count(member.name, '/'), member.name.substr(0, name));
      }
    }
    const bool has_one =
        folders.size() == 1 || (!folders.empty() && std::next(folders.begin())->first > folders.begin()->first);
    return std::move(zip).IntoKeyStore(has_one ? folders.begin()->second : "");
  }
};

}  // namespace

const Format& ZarrFormat() {
  static const Zarr format;
  return format;
}

}  // namespace shardfeed::server
