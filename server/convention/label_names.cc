#include "server/convention/label_names.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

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
    const std::string index = genes ? TextAttribute(genes->node, "_index") : "";
    paths.push_back(JoinPath(table, index.empty() ? "_index" : index));
    paths.push_back(JoinPath(table, "index"));
  }
  return paths;
}

}  // namespace

std::optional<Column> FindLabels(FileSet& set, Node object, absl::string_view path) {
  if (object.file->format().traits().is_table) return std::nullopt;
  for (const std::string& candidate : LabelPaths(set, object, path)) {
    const std::optional<Found> found = set.Find(object, candidate).value_or(std::nullopt);
    const absl::StatusOr<Column> column = found ? ColumnOf(set, *found) : absl::NotFoundError("");
    if (column.ok() && column->member->kind != ValueKind::kVariableRow && !IsComplex(column->member->dtype)) {
      return *column;
    }
  }
  return std::nullopt;
}

}  // namespace shardfeed::server
