#include "server/dataset/fingerprint.h"

#include <map>
#include <set>
#include <unordered_set>

#include "common/status.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

// Files that links and virtual datasets lead to count by their contents alone, since they may lie anywhere.
class LinkedFiles {
 public:
  explicit LinkedFiles(std::span<const Shard* const> listed) {
    for (const Shard* file : listed) {
      seen_.insert(file->source().get());
      listed_.insert(HashOf(*file->source(), file->tree().checksum));
    }
  }

  absl::Status Add(const Column& column) {
    if (seen_.insert(column.file->source().get()).second) Note(*column.file->source(), column.file->tree().checksum);
    if (column.others == nullptr) return absl::OkStatus();
    for (const auto& [name, other] : column.others->by_name) {
      if (!seen_.insert(other.source.get()).second) continue;
      SF_ASSIGN_OR_RETURN(const uint64_t checksum, EndsChecksum(*other.source));
      Note(*other.source, checksum);
    }
    return absl::OkStatus();
  }

  const std::set<uint64_t>& hashes() const { return hashes_; }

 private:
  static uint64_t HashOf(const ByteSource& source, uint64_t checksum) {
    return StableHash().AddNumber(source.size()).AddNumber(checksum).value();
  }

  // A listed file may be met again under another name.
  void Note(const ByteSource& source, uint64_t checksum) {
    if (const uint64_t hash = HashOf(source, checksum); !listed_.contains(hash)) hashes_.insert(hash);
  }

  std::unordered_set<uint64_t> listed_;

  std::unordered_set<const ByteSource*> seen_;
  std::set<uint64_t> hashes_;
};

}  // namespace

absl::StatusOr<uint64_t> Fingerprint(std::span<const Shard* const> files, const std::string& common_folder,
                                     std::span<const Object> objects, std::span<const Field> fields,
                                     std::span<const Segment> segments) {
  StableHash hash;
  for (const Shard* file : files) {
    hash.AddText(absl::string_view(file->name()).substr(common_folder.size()));
    hash.AddNumber(file->fingerprinted_size()).AddNumber(file->tree().checksum);
  }
  for (const Object& object : objects) {
    if (!object.path.empty()) hash.AddText(object.path);
  }
  for (const Segment& segment : segments) {
    hash.AddNumber(segment.samples)
        .AddNumber(segment.bytes)
        .AddNumber(segment.block_multiple)
        .AddNumber(segment.least_block);
  }
  LinkedFiles linked(files);
  std::set<uint64_t> field_hashes;
  for (const Field& field : fields) {
    StableHash field_hash;
    field_hash.AddText(DTypeName(field.dtype)).AddNumber(field.axis).AddNumbers(field.member_shape);
    for (const Column& column : field.columns) {
      if (column.member == nullptr) continue;
      field_hash.AddNumbers(column.shape()).AddNumbers(column.type().chunk_shape);
      SF_RETURN_IF_ERROR(linked.Add(column));
    }
    field_hashes.insert(field_hash.value());
  }
  for (const uint64_t part : field_hashes) hash.AddNumber(part);
  for (const uint64_t part : linked.hashes()) hash.AddNumber(part);
  return hash.value();
}

}  // namespace shardfeed::server
