#include "server/format/shard.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/format/format.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kEndBytes = 64 << 10;

absl::Status HasNoReferences(const Column& column) {
  return absl::InternalError(Describe(column) + ": its format has no references; clear the cache folder");
}

}  // namespace

Node Node::Root(const Shard& file) { return {&file, file.tree().groups.data(), nullptr}; }

std::span<const Entry> Node::children() const {
  return (group == nullptr ? Slice() : group->children).of(file->tree().entries);
}

std::span<const Entry> Node::attributes() const {
  return (group == nullptr ? array->attributes : group->attributes).of(file->tree().entries);
}

std::optional<Node> Node::Attribute(absl::string_view name) const {
  const Entry* entry = FindEntry(attributes(), name);
  if (entry == nullptr) entry = FindEntry(attributes(), kUnlistedAttributes);
  if (entry == nullptr || entry->kind != Entry::Kind::kArray) return std::nullopt;
  return file->NodeOf(entry->target);
}

const Type& Node::type() const { return file->TypeOf(*array); }

absl::Status RowReader::QueueBytes(const Column& column, uint64_t /*offset*/, std::span<std::byte> /*out*/) {
  return absl::InternalError(Describe(column) + " is not flat; report this as a bug");
}

Shard::Shard(const Format& format, const Opening& opening, const Tree& tree)
    : format_(format), source_(opening.source), identity_(opening.identity()), tree_(tree) {}

std::optional<Found> Shard::FindColumn(absl::string_view name) const {
  const Entry* entry = FindEntry(tree_.entries, name);
  if (entry == nullptr) entry = FindEntry(tree_.entries, absl::StripPrefix(name, "/"));
  return entry == nullptr ? std::nullopt : std::optional(Found{NodeOf(entry->target), ""});
}

std::optional<Found> Shard::FindNestedColumn(absl::string_view name) const {
  std::optional<Found> found = Shard::FindColumn(name);
  return found ? found : Shard::FindColumn(absl::StrReplaceAll(name, {{".", "/"}}));
}

std::vector<std::string> Shard::ColumnNames() const {
  std::vector<Entry> entries = tree_.entries;
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.target < b.target; });
  std::vector<std::string> names(entries.size());
  std::transform(entries.begin(), entries.end(), names.begin(), [](Entry& entry) { return std::move(entry.name); });
  return names;
}

std::string Shard::DescribeRow(uint64_t row) const {
  return absl::StrCat(Printable(name()), ": row ", FormatCount(row));
}

absl::StatusOr<std::unique_ptr<OtherFiles>> Shard::FindOtherFiles(const Array& /*array*/, FileSet& /*set*/) const {
  return nullptr;
}

uint64_t Shard::OwnBytes(const Array& array) const {
  return SaturatingProduct(array.shape, TypeOf(array).element_size);
}

absl::Status Shard::Read(const Column& column, const Projection& projection, Run rows, Values& out) const {
  RangeSet ranges;
  AddRanges(column, projection, rows, ranges);
  const Tickets tickets = ranges.SendNow();
  const std::unique_ptr<RowReader> reader = NewReader();
  absl::Status status = reader->Queue(column, projection, rows, out.elements.data());
  if (status.ok()) status = reader->Flush();
  out.arena = reader->TakeArena();
  out.units_decoded = reader->units_decoded();
  return status;
}

absl::StatusOr<std::vector<std::string>> Shard::Follow(const Column& column, References /*references*/) const {
  return HasNoReferences(column);
}

absl::StatusOr<std::vector<uint64_t>> Shard::LengthsAt(const Column& column, References /*references*/) const {
  return HasNoReferences(column);
}

absl::StatusOr<uint64_t> EndsChecksum(const ByteSource& source) {
  const Buffer end(std::min(source.size(), kEndBytes));
  StableHash hash;
  for (const uint64_t offset : {uint64_t{0}, source.size() - end.size()}) {
    SF_RETURN_IF_ERROR(source.ReadAt(offset, end.span()));
    hash.AddBytes(end.span());
  }
  return hash.value();
}

Tickets PrefetchEnds(const ByteSource& source) {
  RangeSet ends;
  ends.Add(source, {0, kEndBytes});
  ends.Add(source, {source.size() - std::min(source.size(), kEndBytes), kEndBytes});
  return ends.SendNow();
}

}  // namespace shardfeed::server
