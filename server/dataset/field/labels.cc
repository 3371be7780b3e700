#include "server/dataset/field/labels.h"

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/convention/label_names.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

constexpr absl::string_view kWayOut =
    "; serve them as separate datasets, or if that is intended set mixed_labels = true for the field";

bool IsSlowToRead(const Column& column) { return !column.file->SummarizeStorage(*column.array).slow_because.empty(); }

absl::StatusOr<uint64_t> HashValues(const Column& labels) {
  StableHash hash;
  if (IsBlob(labels.member->dtype)) {
    SF_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadStrings(labels));
    for (const std::string& name : names) hash.AddText(name);
    return hash.value();
  }
  SF_ASSIGN_OR_RETURN(const std::vector<double> numbers, ReadDoubles(labels));
  return hash.AddBytes(std::as_bytes(std::span(numbers))).value();
}

absl::StatusOr<uint64_t> HashOf(IndexStore& store, const Column& labels) {
  if (!IsSlowToRead(labels)) return HashValues(labels);
  const auto fill = [&](TableWriter<uint64_t>& table) {
    SF_ASSIGN_OR_RETURN(const uint64_t hash, HashValues(labels));
    table.Add(hash);
    return absl::OkStatus();
  };
  const std::string name = absl::StrCat("labels", labels.number(), labels.member->name);
  SF_ASSIGN_OR_RETURN(const Table<uint64_t> table,
                      store.Derive<uint64_t>(*labels.file, name, labels.files_identity(), fill));
  return table[0];
}

// As its file has them, if that gives it a type.
const std::vector<std::string>& OwnLabels(const Column& column) {
  const Member& own = column.rule == nullptr ? *column.member : column.file->TypeOf(*column.array).members[0];
  return own.dtype == column.member->dtype ? own.labels : column.member->labels;
}

void AddNames(std::vector<std::string> names, Field& field, uint64_t& room) {
  uint64_t size = 0;
  for (const std::string& name : names) size += name.size() + 4;
  if (names.empty() || size > room) return;
  room -= size;
  const uint64_t count = names.size();
  field.attributes.push_back({.name = "labels", .shape = {count}, .strings = std::move(names)});
}

}  // namespace

absl::Status CheckLabels(FileSet& set, const FieldConfig& config, const std::vector<Object>& objects, Field& field,
                         uint64_t& room) {
  if (config.mixed_labels) return absl::OkStatus();
  const Column* first = nullptr;
  std::optional<Column> first_labels;
  std::optional<uint64_t> first_hash;
  for (size_t i = 0; i < objects.size(); ++i) {
    const Column& column = field.columns[i];
    if (field.RowCount(i) == 0) continue;
    if (first == nullptr) {
      first = &column;
      if (!config.attribute) first_labels = FindLabels(set, objects[i].node, config.Path());
      continue;
    }
    if (OwnLabels(column) != OwnLabels(*first)) {
      return FailedPrecondition(Describe(column), " is an enumeration of ", QuotedList(OwnLabels(column)), " but ",
                                Describe(*first), " of ", QuotedList(OwnLabels(*first)), kWayOut);
    }
    const std::optional<Column> labels = first_labels ? FindLabels(set, objects[i].node, config.Path()) : std::nullopt;
    if (!labels) continue;
    if (!first_hash) {
      SF_ASSIGN_OR_RETURN(first_hash, HashOf(set.store(), *first_labels));
    }
    SF_ASSIGN_OR_RETURN(const uint64_t hash, HashOf(set.store(), *labels));
    if (hash == first_hash) continue;
    return FailedPrecondition(Describe(*labels), " differs from ", Describe(*first_labels), ", so the field ",
                              Quoted(field.name), " would mean different things in them", kWayOut);
  }
  if (first != nullptr) AddNames(first->member->labels, field, room);
  if (first_labels && !IsSlowToRead(*first_labels) && SaturatingProduct(first_labels->shape(), 8) < room) {
    AddNames(ReadStrings(*first_labels).value_or(std::vector<std::string>()), field, room);
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
