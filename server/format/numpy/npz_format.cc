#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/array/array_shard.h"
#include "server/format/numpy/npy_header.h"
#include "server/format/numpy/numpy_formats.h"
#include "server/storage/file_resources.h"
#include "server/storage/zip.h"

namespace shardfeed::server {
namespace {

absl::StatusOr<NpyHeader> HeaderOf(const ZipArchive& zip, const ZipArchive::Member& member, const std::string& name) {
  return NpyHeader::Read(name, member.size, [&](uint64_t size) -> absl::StatusOr<std::string> {
    std::string head;
    const absl::Status status = zip.Expand(member, [&](uint64_t, absl::string_view bytes) {
      head.append(bytes.data(), std::min<size_t>(bytes.size(), size - head.size()));
      return head.size() < size ? absl::OkStatus() : absl::CancelledError();
    });
    if (!status.ok() && head.size() < size) return status;
    return head;
  });
}

// Where any member is deflated, all are read from one copy that has them end to end.
Opening Expanded(Opening opening, uint64_t size) {
  if (size == 0) return opening;
  const auto expand = [source = opening.source](ByteSink sink) {
    SF_ASSIGN_OR_RETURN(const ZipArchive zip, ZipArchive::Open(source));
    uint64_t start = 0;
    for (const ZipArchive::Member& member : zip.members()) {
      SF_RETURN_IF_ERROR(
          zip.Expand(member, [&](uint64_t offset, absl::string_view bytes) { return sink(start + offset, bytes); }));
      start += member.size;
    }
    return absl::OkStatus();
  };
  FileResources& files = opening.resources.files;
  const std::shared_ptr<const ByteSource> zip = opening.source;
  opening.source = DeferCopy(files.disk, files.ExpansionsOf(*zip),
                             {zip->name(), zip->version() + " expanded", "it is compressed", expand, zip}, size);
  return opening;
}

class NpzShard : public ArrayShard {
 public:
  NpzShard(const Format& format, const Opening& opening, ArrayIndex index, uint64_t expanded_size)
      : ArrayShard(format, Expanded(opening, expanded_size), std::move(index)), expanded_size_(expanded_size) {}

  std::string Save() const override { return ToWire(expanded_size_) + ArrayShard::Save(); }

 private:
  const uint64_t expanded_size_;  // 0 if it is read where it lies.
};

class Npz : public Format {
 public:
  Npz()
      : Format({.name = "npz",
                .endings = {{".npz", Ending::kArchiveRank}},
                .choose_rule = CheckNothingDeclared,
                .is_table = false,
                .starts_with_name = true}) {}

  std::string IndexVersion() const override { return "1"; }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    SF_ASSIGN_OR_RETURN(const ZipArchive zip, ZipArchive::Open(opening.source));
    const bool is_expanded = std::ranges::any_of(zip.members(), &ZipArchive::Member::is_deflated);
    ArrayIndex index;
    StableHash checksum;
    uint64_t size = 0;
    for (const ZipArchive::Member& member : zip.members()) {
      const uint64_t start = std::exchange(size, SaturatingAdd(size, member.size));
      absl::string_view name = member.name;
      if (!absl::ConsumeSuffix(&name, ".npy")) continue;
      checksum.AddText(name).AddNumber(member.crc);
      absl::StatusOr<NpyHeader> header = HeaderOf(zip, member, absl::StrCat(opening.source->name(), "/", member.name));
      // A pickle stops only those who ask for it.
      if (absl::IsUnimplemented(header.status())) {
        header = NpyHeader{.encoding = {{.problem = std::string(header.status().message())}}};
      }
      SF_RETURN_IF_ERROR(header.status());
      SF_ASSIGN_OR_RETURN(const uint64_t offset, is_expanded ? start : zip.OffsetOf(member));
      const auto number = static_cast<uint32_t>(index.arrays.size());
      index.entries.push_back({absl::StrReplaceAll(name, {{"/", "."}}), Entry::Kind::kArray, number});
      index.arrays.push_back({std::move(header->shape)});
      index.placements.push_back({offset + header->size, {}, number});
      index.encodings.push_back(std::move(header->encoding));
    }
    index.checksum = checksum.value();
    index.FinishTable();
    absl::StatusOr<ArrayIndex> checked = DecodeIndex(ToWire(index));
    if (!checked.ok()) return About(Printable(opening.source->name()), checked.status());
    return std::make_unique<NpzShard>(*this, opening, *std::move(checked), is_expanded ? size : 0);
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    uint64_t expanded_size = 0;
    if (!TakeWire(saved, expanded_size)) return nullptr;
    absl::StatusOr<ArrayIndex> index = DecodeIndex(saved);
    if (!index.ok() || index->chunk_count != 0) return nullptr;
    return std::make_unique<NpzShard>(*this, opening, *std::move(index), expanded_size);
  }
};

}  // namespace

const Format& NpzFormat() {
  static const Npz format;
  return format;
}

}  // namespace shardfeed::server
