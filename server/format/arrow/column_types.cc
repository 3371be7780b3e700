#include "server/format/arrow/column_types.h"

#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>
#include <simdjson.h>

#include <unordered_map>

#include "absl/strings/str_split.h"
#include "common/arithmetic.h"
#include "server/format/arrow/cell.h"
#include "server/format/values.h"
#include "server/storage/url.h"

namespace shardfeed::server::columnar {
namespace {

using Json = std::optional<simdjson::dom::element>;
using Dimensions = std::vector<std::optional<uint64_t>>;  // Nothing for a ragged one.

Json MemberOf(const Json& object, const std::string& key) {
  simdjson::dom::element member;
  return object && (*object)[key].get(member) == simdjson::SUCCESS ? Json(member) : std::nullopt;
}

std::vector<simdjson::dom::element> ListOf(const Json& list) {
  std::vector<simdjson::dom::element> items;
  if (simdjson::dom::array array; list && list->get(array) == simdjson::SUCCESS) {
    for (const simdjson::dom::element item : array) items.push_back(item);
  }
  return items;
}

Json ParseMetadata(const std::shared_ptr<const arrow::KeyValueMetadata>& metadata, const std::string& key,
                   simdjson::dom::parser& parser) {
  simdjson::dom::element root;
  const bool parses =
      metadata != nullptr && parser.parse(metadata->Get(key).ValueOr("")).get(root) == simdjson::SUCCESS;
  return parses ? Json(root) : std::nullopt;
}

// `datasets` describes a list as [ITEM], or as {"feature": ITEM, "_type": ...}.
Json ItemFeature(const Json& feature) {
  if (const auto items = ListOf(feature); items.size() == 1) return ItemFeature(items[0]);
  return MemberOf(feature, "_type") && MemberOf(feature, "feature") ? ItemFeature(MemberOf(feature, "feature"))
                                                                    : feature;
}

std::vector<std::string> ClassNames(const Json& feature) {
  std::vector<std::string> names;
  for (const simdjson::dom::element name : ListOf(MemberOf(ItemFeature(feature), "names"))) {
    if (std::string_view text; name.get(text) == simdjson::SUCCESS) names.emplace_back(text);
  }
  return names;
}

// `datasets` stores its arrays as plain lists, under an extension whose metadata is [SHAPE, TYPE].
Dimensions DeclaredShape(const arrow::Field& field) {
  Dimensions shape;
  if (!field.HasMetadata() || !field.metadata()->Get("ARROW:extension:name").ValueOr("").starts_with("datasets.")) {
    return shape;
  }
  simdjson::dom::parser parser;
  const auto described = ListOf(ParseMetadata(field.metadata(), "ARROW:extension:metadata", parser));
  for (const simdjson::dom::element size : ListOf(described.empty() ? Json() : described[0])) {
    uint64_t number = 0;
    shape.push_back(size.get(number) == simdjson::SUCCESS ? std::optional(number) : std::nullopt);
  }
  return shape;
}

// Appends the dimensions of a field's lists, and returns what the innermost holds.
const arrow::DataType& Unnest(const arrow::Field& field, Dimensions& dimensions) {
  const arrow::DataType& type = PlainType(*field.type());
  if (!IsList(type)) return type;
  const size_t first = dimensions.size();
  const auto* tensor = dynamic_cast<const arrow::extension::FixedShapeTensorType*>(field.type().get());
  if (tensor != nullptr && std::is_sorted(tensor->permutation().begin(), tensor->permutation().end())) {
    dimensions.insert(dimensions.end(), tensor->shape().begin(), tensor->shape().end());
  } else if (type.id() == arrow::Type::FIXED_SIZE_LIST) {
    dimensions.emplace_back(static_cast<const arrow::FixedSizeListType&>(type).list_size());
  } else {
    dimensions.emplace_back();
  }
  const arrow::DataType& item = Unnest(*type.field(0), dimensions);
  if (const Dimensions declared = DeclaredShape(field); declared.size() == dimensions.size() - first) {
    std::copy(declared.begin(), declared.end(), dimensions.begin() + static_cast<ptrdiff_t>(first));
  }
  return item;
}

std::vector<Note> TimeNotes(const arrow::DataType& type) {
  constexpr std::array kUnits = {"s", "ms", "us", "ns"};
  switch (type.id()) {
    case arrow::Type::TIMESTAMP: {
      const auto& time = static_cast<const arrow::TimestampType&>(type);
      std::vector<Note> notes = {{"type", "timestamp"}, {"unit", kUnits.at(time.unit())}};
      if (!time.timezone().empty()) notes.push_back({"timezone", time.timezone()});
      return notes;
    }
    case arrow::Type::TIME32:
    case arrow::Type::TIME64:
      return {{"type", "time"}, {"unit", kUnits.at(static_cast<const arrow::TimeType&>(type).unit())}};
    case arrow::Type::DURATION:
      return {{"type", "duration"}, {"unit", kUnits.at(static_cast<const arrow::DurationType&>(type).unit())}};
    case arrow::Type::DATE32:
      return {{"type", "date"}, {"unit", "D"}};
    case arrow::Type::DATE64:
      return {{"type", "date"}, {"unit", "ms"}};
    case arrow::Type::INTERVAL_MONTHS:
      return {{"type", "duration"}, {"unit", "M"}};
    default:
      return {};
  }
}

// Nothing if no tensor can hold numbers in these lists.
std::optional<Type> TensorType(DType dtype, const Dimensions& dimensions) {
  Shape fixed;
  for (const std::optional<uint64_t> size : dimensions) {
    if (size) fixed.push_back(*size);
  }
  const size_t ragged = dimensions.size() - fixed.size();
  Member member{.kind = ValueKind::kNumber, .dtype = dtype, .size = ragged == 0 ? DTypeSize(dtype) : kViewSize};
  if (ragged == 0 || (ragged == 1 && !dimensions.back())) {
    if (ragged == 1) member.kind = ValueKind::kVariableRow;
    member.shape = fixed;
  } else if (ragged == 1 && !dimensions.front()) {
    member.kind = ValueKind::kListOfArrays;
    member.item_shape = fixed;
  } else if (dimensions.size() == 2) {
    member.kind = ValueKind::kListOfRows;
  } else {
    return std::nullopt;
  }
  for (size_t d = 0; d < member.shape.size(); ++d) {
    member.strides.push_back(SaturatingProduct(std::span(member.shape).subspan(d + 1), member.size));
  }
  const Type type{
      .element_size = SaturatingProduct(member.shape, member.size), .members = {member}, .holds_views = true};
  return type.IsValid() && member.item_size() <= kMaxChunkBytes ? std::optional(type) : std::nullopt;
}

ColumnInfo DescribeField(const arrow::Field& field, const Json& feature) {
  Dimensions dimensions;
  const arrow::DataType& item = Unnest(field, dimensions);
  ColumnInfo column{
      .type = NumberOrBlobType(dimensions.empty() ? BlobType(item).value_or(DType::kString) : DType::kString),
      .is_typeless = item.id() == arrow::Type::NA};
  const std::optional<DType> number = NumberType(item);
  if (std::optional<Type> tensor = number ? TensorType(*number, dimensions) : std::nullopt) {
    column.type = *std::move(tensor);
    column.type.members[0].notes = TimeNotes(item);
    column.type.members[0].labels = ClassNames(feature);
  } else if (!dimensions.empty() || !(BlobType(item) || column.is_typeless)) {
    column.type.members[0].notes = {{"type", dimensions.empty() && arrow::is_decimal(item.id()) ? "decimal" : "json"}};
  }
  return column;
}

void AddColumn(std::string name, ColumnInfo column, ColumnarIndex& index) {
  index.entries.push_back({std::move(name), Entry::Kind::kArray, static_cast<uint32_t>(index.columns.size())});
  index.columns.push_back(std::move(column));
}

void AddFields(const arrow::FieldVector& fields, const Json& features, const std::string& prefix,
               std::vector<uint32_t> path, ColumnarIndex& index) {
  std::unordered_map<std::string_view, simdjson::dom::element> described;
  if (simdjson::dom::object object; features && features->get(object) == simdjson::SUCCESS) {
    for (const auto [key, feature] : object) described.emplace(key, feature);
  }
  path.push_back(0);
  for (const std::shared_ptr<arrow::Field>& field : fields) {
    const std::string name = prefix + (field->name().empty() ? "unnamed" : field->name());
    const Json feature = described.contains(field->name()) ? Json(described[field->name()]) : std::nullopt;
    ColumnInfo column = DescribeField(*field, feature);
    column.path = path;
    column.has_members = field->type()->id() == arrow::Type::STRUCT && field->type()->num_fields() > 0;
    AddColumn(name, column, index);
    if (column.has_members) AddFields(field->type()->fields(), ItemFeature(feature), name + "/", path, index);
    ++path.back();
  }
}

}  // namespace

Type NumberOrBlobType(DType dtype) {
  const bool is_blob = DTypeSize(dtype) == 0;
  const Member member{.kind = is_blob ? ValueKind::kVariableBytes : ValueKind::kNumber,
                      .dtype = dtype,
                      .size = is_blob ? kViewSize : DTypeSize(dtype)};
  return {.element_size = member.size, .members = {member}, .holds_views = true};
}

ColumnarIndex ListColumns(const arrow::Schema& schema) {
  simdjson::dom::parser parser;
  const Json features = MemberOf(MemberOf(ParseMetadata(schema.metadata(), "huggingface", parser), "info"), "features");
  ColumnarIndex index;
  AddFields(schema.fields(), features, "", {}, index);
  return index;
}

void FinishColumns(const std::string& file, uint64_t rows, Run starts, ColumnarIndex& index) {
  std::vector<std::string> folders = absl::StrSplit(file, '/');
  folders.pop_back();
  const auto is_part = [](const std::string& folder) {
    return folder.find('=') != std::string::npos && folder[0] != '=';
  };
  for (auto folder = std::find_if_not(folders.rbegin(), folders.rend(), is_part).base(); folder != folders.end();
       ++folder) {
    const std::string key = PercentDecode(folder->substr(0, folder->find('=')));
    const std::string value = PercentDecode(folder->substr(folder->find('=') + 1));
    if (std::any_of(index.entries.begin(), index.entries.end(),
                    [&](const Entry& entry) { return entry.name == key; })) {
      continue;
    }
    AddColumn(key,
              {.type = NumberOrBlobType(DType::kString),
               .origin = ColumnInfo::Origin::kFolder,
               .schema = value == "__HIVE_DEFAULT_PARTITION__" ? "" : "=" + value,
               .starts = starts,
               .value_bytes = rows * value.size()},
              index);
  }
  index.columns.push_back({.type = NumberOrBlobType(DType::kString),
                           .origin = ColumnInfo::Origin::kAbsent,
                           .is_typeless = true,
                           .starts = starts});
  index.arrays.assign(index.columns.size(), {{rows}});
  index.FinishTable();
  for (size_t i = 1; i < index.entries.size(); ++i) {
    if (index.entries[i].name != index.entries[i - 1].name) continue;
    index.columns[index.entries[i - 1].target].type.problem =
        "several columns have this name; write the file again with other names, or leave it out with --fields";
  }
}

}  // namespace shardfeed::server::columnar
