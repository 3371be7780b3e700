#include "server/format/zarr/array_metadata.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/escaping.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/zarr/data_type.h"

namespace shardfeed::server {
namespace {

constexpr char kDimensionsName[] = "_ARRAY_DIMENSIONS";
constexpr char kMissingName[] = "_FillValue";

absl::Status CheckUnderstood(const Json& array) {
  constexpr auto kKnown = std::to_array<absl::string_view>({"zarr_format", "node_type", "shape", "data_type",
                                                            "chunk_grid", "chunk_key_encoding", "fill_value", "codecs",
                                                            "attributes", "dimension_names", "storage_transformers"});
  for (const auto& [key, value] : array.Members()) {
    if (std::ranges::count(kKnown, key) == 0 && value["must_understand"].As<bool>() != false) {
      return NotSupported("the extension " + Quoted(key));
    }
  }
  if (!array["storage_transformers"].Items().empty()) return NotSupported("a storage transformer");
  const std::string grid = array["chunk_grid"]["name"].Text();
  return grid == "regular" ? absl::OkStatus() : NotSupported("the chunk grid " + Quoted(grid));
}

absl::Status ReadKeyEncoding(const Json& array, bool is_version_3, ChunkLayout& layout) {
  const Json encoding = array["chunk_key_encoding"];
  const std::string name = !is_version_3 ? "v2" : encoding.is_text() ? encoding.Text() : encoding["name"].Text();
  if (name != "v2" && name != "default") return NotSupported("the chunk key encoding " + Quoted(name));
  const Json separator = is_version_3 ? encoding["configuration"]["separator"] : array["dimension_separator"];
  layout.has_prefix = name == "default";
  layout.separator = separator.exists() ? separator.Text() : layout.has_prefix ? "/" : ".";
  return layout.separator == "/" || layout.separator == "." ? absl::OkStatus() : BadMetadata("separator");
}

template <typename T>
bool TakeNumbers(const std::vector<Json>& items, std::optional<T> (*read)(const Json&), ZarrAttribute& attribute) {
  attribute.values.clear();
  for (const Json& item : items) {
    const std::optional<T> number = read(item);
    if (!number) return false;
    attribute.values.emplace_back(reinterpret_cast<const char*>(&*number), sizeof(T));
  }
  attribute.dtype = *kDTypeOf<T>;
  return true;
}

template <typename T>
std::optional<T> PlainNumber(const Json& value) {
  return value.As<T>();
}

ZarrAttribute AttributeOf(std::string name, const Json& value) {
  ZarrAttribute attribute{std::move(name)};
  const std::vector<Json> items = value.is_list() ? value.Items() : std::vector{value};
  if (value.is_list()) attribute.shape = {items.size()};
  if (TakeNumbers(items, PlainNumber<int64_t>, attribute) || TakeNumbers(items, PlainNumber<bool>, attribute) ||
      TakeNumbers(items, RealIn, attribute)) {
    return attribute;
  }
  attribute.values.clear();
  if (!std::ranges::all_of(items, &Json::is_text)) return {attribute.name, DType::kString, {}, {value.ToString()}};
  for (const Json& item : items) attribute.values.push_back(item.Text());
  return attribute;
}

}  // namespace

absl::StatusOr<ArrayMetadata> ArrayMetadata::Of(const ZarrNode& node, const std::string& path) {
  constexpr size_t kMostDimensions = 32;
  constexpr uint64_t kMostChunks = uint64_t{1} << 46;
  simdjson::dom::parser parser;
  const Json array(parser, node.metadata);
  if (array["zarr_format"].Count() != (node.is_version_3 ? 3U : 2U)) return BadMetadata("zarr_format");
  if (node.is_version_3) SF_RETURN_IF_ERROR(CheckUnderstood(array));
  const std::optional<Shape> shape = ShapeIn(array["shape"]);
  std::optional<Shape> chunk =
      ShapeIn(node.is_version_3 ? array["chunk_grid"]["configuration"]["chunk_shape"] : array["chunks"]);
  if (!shape || shape->size() > kMostDimensions) return BadMetadata("shape");
  if (chunk && SaturatingProduct(*shape) == 0) std::ranges::replace(*chunk, 0U, 1U);
  if (!chunk || chunk->size() != shape->size() || SaturatingProduct(*chunk) == 0) return BadMetadata("chunks");

  const std::vector<Json> filters = array["filters"].Items();
  ArrayMetadata metadata;
  auto& [type, layout] = metadata;
  SF_ASSIGN_OR_RETURN(
      type, ZarrType(array[node.is_version_3 ? "data_type" : "dtype"], filters.empty() ? "" : filters[0]["id"].Text()));
  SF_ASSIGN_OR_RETURN(std::string fill, FillValue(array["fill_value"], type));
  const bool is_big_endian = type.members[0].name.empty() && std::exchange(type.members[0].big_endian, false);
  layout = {*shape,
            {*chunk, type.element_size, SwappedWidth(type), type.holds_views,
             std::make_shared<std::string>(std::move(fill))}};
  layout.folder = path.empty() ? "" : path + "/";
  SF_RETURN_IF_ERROR(ReadKeyEncoding(array, node.is_version_3, layout));
  uint64_t bound = type.element_size;  // As if no dimension were 0, so that every partial product fits too.
  for (size_t d = 0; d < shape->size(); ++d) bound = SaturatingMultiply(bound, std::max((*shape)[d], (*chunk)[d]));
  if (bound > kMaxArrayBytes) return BadMetadata("shape");
  SF_ASSIGN_OR_RETURN(layout.codecs, node.is_version_3 ? Pipeline::OfVersion3(array["codecs"], layout.stored)
                                                       : Pipeline::OfVersion2(array, layout.stored, is_big_endian));
  type.chunk_shape = layout.chunk().shape;
  uint64_t chunks = 1;
  for (size_t d = 0; d < shape->size(); ++d) {
    chunks = SaturatingMultiply(chunks, DivideRoundingUp((*shape)[d], type.chunk_shape[d]));
  }
  if (layout.chunk().bytes() > kMaxChunkBytes || chunks > kMostChunks) {
    return NotSupported("a chunk of 4 GiB or more, or a grid of over 2^46 chunks,");
  }
  return metadata;
}

std::vector<ZarrAttribute> AttributesOf(const ZarrNode& node) {
  simdjson::dom::parser parser;
  simdjson::dom::parser array_parser;
  const Json own(parser, node.attributes);
  const Json array(array_parser, node.metadata);
  std::vector<ZarrAttribute> attributes;
  for (const auto& [name, value] : own.Members()) {
    ZarrAttribute& attribute = attributes.emplace_back(AttributeOf(name, value));
    // In version 3, xarray writes a float's as the base64 of a double.
    if (std::string bytes; name == kMissingName && value.is_text() && !RealIn(value) &&
                           absl::Base64Unescape(value.Text(), &bytes) && bytes.size() == sizeof(double)) {
      attribute = {name, DType::kFloat64, {}, {bytes}};
    }
  }
  if (array["dimension_names"].is_list() && !own[kDimensionsName].exists()) {
    attributes.push_back(AttributeOf(kDimensionsName, array["dimension_names"]));
  }
  if (!node.is_version_3 && own[kDimensionsName].exists() && !own[kMissingName].exists() &&
      RealIn(array["fill_value"])) {
    attributes.push_back(AttributeOf(kMissingName, array["fill_value"]));
  }
  std::ranges::stable_sort(attributes, {}, &ZarrAttribute::name);
  return attributes;
}

}  // namespace shardfeed::server
