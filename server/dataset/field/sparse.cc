#include "server/dataset/field/sparse.h"

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

// The number of columns of a matrix that has `rows` slices.
absl::StatusOr<uint64_t> ReadWidth(FileSet& set, const Object& object, const std::string& path, uint64_t rows) {
  const std::string place = Place(*object.file, JoinPath(object.path, path));
  SF_ASSIGN_OR_RETURN(const std::optional<Found> matrix, set.Find(object.node, path));
  const Node group = matrix->node;
  if (absl::StartsWith(TextAttribute(group, "encoding-type"), "csc") ||
      TextAttribute(group, "h5sparse_format") == "csc") {
    return Unimplemented(place, ": the matrix is stored by column (CSC), so reading one sample would read all of it; ",
                         "save it with .tocsr()");
  }
  // AnnData has an attribute (samples, features). 10x has an array (features, samples).
  std::optional<Node> attribute = group.Attribute("shape");
  if (!attribute) attribute = group.Attribute("h5sparse_shape");
  SF_ASSIGN_OR_RETURN(const Column column, attribute
                                               ? ColumnOf(set, {*attribute, ""})
                                               : FindColumn(set, object.node, object.path, JoinPath(path, "shape")));
  SF_ASSIGN_OR_RETURN(const std::vector<uint64_t> shape, ReadCounts(column));
  if (shape.size() == 2 && shape[attribute ? 0 : 1] == rows) return shape[attribute ? 1 : 0];
  if (shape.size() == 2 && !attribute && shape[0] == rows) return shape[1];
  return FailedPrecondition(place, ": its shape is ", FormatShape(shape), " but 'indptr' gives ", CountOf(rows, "row"),
                            "; save it as a CSR matrix");
}

}  // namespace

absl::Status CompleteSparseField(FileSet& set, const FieldConfig& config, const std::vector<Object>& objects,
                                 Field indices, Field& field) {
  const std::string path = config.Path();
  const auto is_flat = [](const Field& part) {
    return part.row_shape.empty() && part.member_shape.empty() && !part.is_variable_row && !IsBlob(part.dtype);
  };
  if (!is_flat(field) || !is_flat(indices) || (!IsInteger(indices.dtype) && indices.rows.most > 0)) {
    return FailedPrecondition(Place(*objects[0].file, path),
                              ": 'data' and 'indices' are not flat arrays of numbers and ",
                              "of integers; name the arrays themselves as fields");
  }
  if (config.axis != 0 || !config.ragged.empty() || config.per_object || config.offsets || config.lengths) {
    return InvalidArgument(Place(*objects[0].file, path), ": it is a sparse matrix, which is served as dense rows; ",
                           "remove the field's 'axis', 'ragged', 'per_object', 'offsets' and 'lengths'");
  }
  const Object* first = nullptr;
  for (size_t i = 0; i < objects.size(); ++i) {
    const uint64_t rows = field.starts[i + 1] - field.starts[i];
    if (rows == 0) continue;
    SF_ASSIGN_OR_RETURN(const uint64_t width, ReadWidth(set, objects[i], path, rows));
    if (first != nullptr && width != field.sparse_width) {
      return FailedPrecondition(Place(*objects[i].file, path), " has ", CountOf(width, "column"), " but ",
                                Place(*first->file, path), " has ", FormatCount(field.sparse_width),
                                "; serve them as separate datasets");
    }
    first = first == nullptr ? &objects[i] : first;
    field.sparse_width = width;
  }
  field.path = path;
  field.sparse_indices = std::make_unique<const Field>(std::move(indices));
  return absl::OkStatus();
}

}  // namespace shardfeed::server
