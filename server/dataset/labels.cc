#include "server/dataset/labels.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

constexpr absl::string_view kWayOut =
    "; serve them as separate datasets, or if that is intended set mixed_labels = true for the field";

// Where each kind of file would keep the names for the array at `path`.
std::vector<std::string> LabelPaths(FileSet& set, Node object, absl::string_view path) {
  path = absl::StripPrefix(path, "/");
  std::vector<std::string> paths = {JoinPath(path, "features/id"), JoinPath(path, "genes")};
  if (absl::string_view stem = path; absl::ConsumeSuffix(&stem, "/codes")) {
    paths.push_back(JoinPath(stem, "categories"));
  }
  if (absl::string_view stem = path; absl::ConsumeSuffix(&stem, "_values")) {
    paths.push_back(absl::StrCat(stem, "_items"));
  }
  if (absl::string_view name = path; absl::ConsumePrefix(&name, "obs/")) {
    paths.push_back(JoinPath("obs/__categories", name));
  }
  if (path == "X" || path == "raw/X" || absl::StartsWith(path, "layers/")) {
    const std::string table = path == "raw/X" ? "raw/var" : "var";
    const std::optional<Found> genes = set.Find(object, table).value_or(std::nullopt);
    const std::string index = genes ? TextAttribute(genes->node, "_index", set.store().helpers()) : "";
    paths.push_back(JoinPath(table, index.empty() ? "_index" : index));
    paths.push_back(JoinPath(table, "index"));
  }
  return paths;
}

std::optional<Column> FindLabels(FileSet& set, Node object, absl::string_view path) {
  if (object.file->index.format != Format::kHdf5) return std::nullopt;
  for (const std::string& candidate : LabelPaths(set, object, path)) {
    const std::optional<Found> found = set.Find(object, candidate).value_or(std::nullopt);
    const absl::StatusOr<Column> column = found ? ColumnOf(set, *found) : absl::NotFoundError("");
    if (column.ok() && column->member->kind != ValueKind::kVariableRow && !IsComplex(column->member->dtype))
      return *column;
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<uint64_t>> HashOf(IndexStore& store, const Column& labels) {
  const auto compute = [&]() -> absl::StatusOr<std::vector<uint64_t>> {
    StableHash hash;
    if (IsBlob(labels.member->dtype)) {
      SF_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadStrings(labels, store.helpers()));
      for (const std::string& name : names) hash.AddText(name);
    } else {
      SF_ASSIGN_OR_RETURN(const std::vector<double> numbers, ReadDoubles(labels, store.helpers()));
      hash.AddBytes(std::as_bytes(std::span(numbers)));
    }
    return std::vector{hash.value()};
  };
  if (labels.array.encoding().storage != Storage::kHelper) return compute();
  return store.Numbers(*labels.array.file, absl::StrCat("labels", labels.array.number(), labels.member->name),
                       labels.array.files_identity(), compute);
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
  std::vector<uint64_t> first_hash;
  for (size_t i = 0; i < objects.size(); ++i) {
    const Column& column = field.columns[i];
    if (field.RowCount(i) == 0) continue;
    if (first == nullptr) {
      first = &column;
      if (!config.attribute) first_labels = FindLabels(set, objects[i].node, config.Path());
      continue;
    }
    if (column.member->labels != first->member->labels) {
      return FailedPrecondition(Describe(column.array), " is an enumeration of ", QuotedList(column.member->labels),
                                " but ", Describe(first->array), " of ", QuotedList(first->member->labels), kWayOut);
    }
    const std::optional<Column> labels = first_labels ? FindLabels(set, objects[i].node, config.Path()) : std::nullopt;
    if (!labels) continue;
    if (first_hash.empty()) {
      SF_ASSIGN_OR_RETURN(first_hash, HashOf(set.store(), *first_labels));
    }
    SF_ASSIGN_OR_RETURN(const std::vector<uint64_t> hash, HashOf(set.store(), *labels));
    if (hash == first_hash) continue;
    return FailedPrecondition(Describe(labels->array), " differs from ", Describe(first_labels->array),
                              ", so the field ", Quoted(field.name), " would mean different things in them", kWayOut);
  }
  if (first != nullptr) AddNames(first->member->labels, field, room);
  if (first_labels && first_labels->array.encoding().storage != Storage::kHelper &&
      SaturatingProduct(first_labels->array.shape(), 8) < room) {
    AddNames(ReadStrings(*first_labels, set.store().helpers()).value_or(std::vector<std::string>()), field, room);
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
