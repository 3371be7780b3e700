#include "server/convention/site.h"

#include "absl/strings/strip.h"

namespace shardfeed::server {

std::optional<Site> Site::Of(FileSet& set, Node object, absl::string_view path) {
  std::optional<Found> found = set.Find(object, path).value_or(std::nullopt);
  if (!found) return std::nullopt;
  absl::ConsumeSuffix(&path, found->rest);
  while (absl::ConsumeSuffix(&path, "/")) {
  }
  const size_t name = path.rfind('/') + 1;
  const absl::string_view folder = path.substr(0, name > 1 ? name - 1 : name);
  const std::optional<Found> parent = name == 0 ? std::nullopt : set.Find(object, folder).value_or(std::nullopt);
  return Site{&set,
              object,
              std::string(folder),
              parent ? parent->node : object,
              std::string(path == "." ? "" : path.substr(name)),
              found->node,
              std::move(found->rest)};
}

std::optional<Site> Site::Sibling(absl::string_view other) const {
  if (parent.group == nullptr || other.empty()) return std::nullopt;
  return InObject(folder == "/" ? absl::StrCat("/", other) : JoinPath(folder, other));
}

std::optional<Column> Site::AsColumn() const {
  const absl::StatusOr<Column> column = ColumnOf(*set, {node, member});
  return column.ok() ? std::optional(*column) : std::nullopt;
}

std::optional<Column> Site::Attribute(absl::string_view attribute) const {
  const absl::StatusOr<Column> column =
      Has(attribute) ? ColumnOf(*set, {*node.Attribute(attribute), ""}) : absl::NotFoundError("");
  return column.ok() ? std::optional(*column) : std::nullopt;
}

std::vector<std::string> Site::Texts(absl::string_view attribute) const {
  const std::optional<Column> column = Attribute(attribute);
  return column ? ReadStrings(*column).value_or(std::vector<std::string>()) : std::vector<std::string>();
}

std::vector<double> Site::Numbers(absl::string_view attribute) const {
  const std::optional<Column> column = Attribute(attribute);
  return column ? ReadDoubles(*column).value_or(std::vector<double>()) : std::vector<double>();
}

}  // namespace shardfeed::server
