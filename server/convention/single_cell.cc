#include "server/convention/single_cell.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "server/convention/sparse_matrix.h"
#include "server/format/column_reads.h"
#include "server/format/objects.h"

namespace shardfeed::server {
namespace {

std::optional<Node> NodeAt(FileSet& set, Node from, absl::string_view path) {
  const std::optional<Found> found = set.Find(from, path).value_or(std::nullopt);
  return found && found->rest.empty() ? std::optional(found->node) : std::nullopt;
}

// The columns of a table of cells, which is a group or a compound array.
void AddAnnotations(FileSet& set, Node root, const std::string& table, std::vector<FieldConfig>& fields) {
  for (const ArrayPath& array : ListArrays(set, root, true)) {
    const bool lists_categories =
        absl::StrContains(array.path + "/", "/categories/") || absl::StrContains(array.path, "/__categories/");
    if (!absl::StartsWith(array.path, table + "/") || lists_categories) continue;
    const absl::StatusOr<Column> column = FindColumn(set, root, "", array.path);
    if (column.ok() && !column->shape().empty()) fields.push_back({.name = array.path});
  }
}

LayoutGuess AnnData(FileSet& set, Node root) {
  LayoutGuess guess{"AnnData's cells, with their annotations", {.layout = LayoutKind::kRows}};
  std::vector<FieldConfig>& fields = guess.config.fields;
  if (NodeAt(set, root, "X")) {
    fields.push_back({.name = "X"});
  } else if (const std::optional<Node> layers = NodeAt(set, root, "layers")) {
    for (const Entry& layer : layers->children()) fields.push_back({.name = "layers/" + layer.name});
  }
  if (!fields.empty() && IsSparseMatrix(set, root, fields[0].name)) guess.config.layout = LayoutKind::kOffsets;
  AddAnnotations(set, root, "obs", fields);
  return guess;
}

// Where each kind of file would keep the names of an array's classes or columns.
std::vector<std::string> LabelPaths(const Site& site) {
  const std::string whole = JoinPath(JoinPath(site.folder, site.name), site.member);
  const absl::string_view path = absl::StripPrefix(whole, "/");
  if (site.name == "codes") return {JoinPath(site.folder, "categories")};
  if (absl::string_view name = path; absl::ConsumePrefix(&name, "obs/")) {
    return {JoinPath("obs/__categories", name), absl::StrCat("uns/", name, "_categories")};
  }
  if (site.InObject("row_attrs") && (path == "matrix" || absl::StartsWith(path, "layers/"))) {
    return {"row_attrs/Accession", "row_attrs/Gene"};
  }
  if (path != "X" && path != "raw/X" && path != "raw.X" && !absl::StartsWith(path, "layers/")) {
    if (site.node.group == nullptr) return {};
    return {JoinPath(path, "features/id"), JoinPath(path, "genes")};
  }
  const std::string table = absl::StartsWith(path, "raw") ? absl::StrCat(path.substr(0, 4), "var") : "var";
  const std::optional<Site> genes = site.InObject(table);
  const std::string index = genes ? genes->Text("_index") : "";
  return {JoinPath(table, index.empty() ? "_index" : index), JoinPath(table, "index")};
}

class SingleCell : public Convention {
 public:
  // Names are an array, or a group: of values and a mask, or of codes and categories.
  void AddMeanings(const Site& site, std::vector<Meaning>& meanings) const override {
    for (const std::string& path : LabelPaths(site)) {
      if (!site.InObject(path)) continue;
      for (const absl::string_view part : {"", "values", "codes", "categories", "categories/values"}) {
        const std::optional<Site> names = site.InObject(JoinPath(path, part));
        if (!names || !names->AsColumn()) continue;
        const bool is_plain = part.empty() || part == "values";
        meanings.push_back({absl::StartsWith(part, "categories") ? "categories of labels" : "labels",
                            {},
                            names->AsColumn(),
                            is_plain});
      }
      return;
    }
  }

  void AddScaling(const Site& site, const Member& /*member*/, Scaling& scaling) const override {
    if (site.name == "codes" && TextAttribute(site.parent, "encoding-type") == "categorical") {
      scaling.default_fills = {-1};
    }
  }
};

}  // namespace

const Convention& SingleCellConvention() {
  static const SingleCell convention;
  return convention;
}

std::optional<LayoutGuess> GuessSingleCells(FileSet& set, Node root) {
  const auto has = [&](absl::string_view path) { return NodeAt(set, root, path).has_value(); };
  const auto is_table = [&](absl::string_view path) {
    const std::optional<Node> node = NodeAt(set, root, path);
    return node && (node->group != nullptr || (!node->type().members.empty() && !node->type().members[0].name.empty()));
  };
  if (is_table("obs") && is_table("var")) return AnnData(set, root);
  if (has("matrix") && has("col_attrs") && has("row_attrs")) {
    LayoutGuess guess{"a loom's cells, with their annotations",
                      {.layout = LayoutKind::kRows, .fields = {{.name = "X", .path = "matrix", .axis = 1}}}};
    AddAnnotations(set, root, "col_attrs", guess.config.fields);
    return guess;
  }
  if (root.children().size() != 1) return std::nullopt;
  const std::string& matrix = root.children()[0].name;
  if (!IsSparseMatrix(set, root, matrix) || !has(matrix + "/barcodes")) return std::nullopt;
  return LayoutGuess{"a 10x matrix's cells, with their barcodes",
                     {.layout = LayoutKind::kOffsets,
                      .fields = {{.name = "X", .path = matrix}, {.name = "barcodes", .path = matrix + "/barcodes"}}}};
}

}  // namespace shardfeed::server
