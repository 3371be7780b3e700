#include "server/format/arrow/cell.h"

#include <arrow/extension_type.h>
#include <arrow/type_traits.h>
#include <arrow/util/ree_util.h>

#include <cmath>
#include <cstring>

#include "absl/strings/numbers.h"
#include "server/format/arrow/library.h"

namespace shardfeed::server::columnar {
namespace {

using Id = arrow::Type;

constexpr int kDigitsInDouble = 15;

void CheckWithin(int64_t first, int64_t count, int64_t size) {
  if (first < 0 || count < 0 || first > size || count > size - first) Damaged("an offset or an index is out of range");
}

template <typename Array>
Items ListItems(Cell cell) {
  const auto& list = cell.As<Array>();
  const Items items{list.values().get(), list.value_offset(cell.index), list.value_length(cell.index)};
  CheckWithin(items.first, items.count, items.array->length());
  return items;
}

absl::string_view PartOf(const std::shared_ptr<arrow::Buffer>& buffer, int64_t first, int64_t count) {
  if (count == 0) return {};
  CheckWithin(first, count, buffer == nullptr ? 0 : buffer->size());
  return {buffer->data_as<char>() + first, static_cast<size_t>(count)};
}

template <typename Offset>
absl::string_view OffsetBytes(Cell cell) {
  const Offset* const offsets = cell.array->data()->GetValues<Offset>(1) + cell.index;
  CheckWithin(offsets[0], 0, offsets[1]);
  return PartOf(cell.array->data()->buffers[2], offsets[0], offsets[1] - offsets[0]);
}

absl::string_view ViewBytes(Cell cell) {
  const auto& view = cell.As<arrow::BinaryViewArray>().raw_values()[cell.index];
  CheckWithin(0, view.size(), INT32_MAX);
  if (view.is_inline()) return {reinterpret_cast<const char*>(view.inline_data()), static_cast<size_t>(view.size())};
  const arrow::BufferVector& buffers = cell.array->data()->buffers;
  CheckWithin(view.ref.buffer_index, 1, std::ssize(buffers) - 2);
  return PartOf(buffers[2 + view.ref.buffer_index], view.ref.offset, view.size());
}

Cell UnionMember(Cell cell) {
  const auto& members = cell.As<arrow::UnionArray>();
  CheckWithin(members.type_code(cell.index), 1, std::ssize(members.union_type()->child_ids()));
  const int member = members.child_id(cell.index);
  CheckWithin(member, 1, members.num_fields());
  const bool is_dense = cell.id() == Id::DENSE_UNION;
  return {members.field(member).get(),
          is_dense ? cell.As<arrow::DenseUnionArray>().value_offset(cell.index) : cell.index};
}

double DecimalValue(Cell cell) {
  double value = 0;
  if (!absl::SimpleAtod(DecimalText(cell), &value)) Damaged("a decimal is out of range");
  return value;
}

}  // namespace

const arrow::DataType& PlainType(const arrow::DataType& type) {
  if (type.id() == Id::EXTENSION) return PlainType(*static_cast<const arrow::ExtensionType&>(type).storage_type());
  if (type.id() == Id::DICTIONARY) return PlainType(*static_cast<const arrow::DictionaryType&>(type).value_type());
  return type.id() == Id::RUN_END_ENCODED ? PlainType(*type.field(1)->type()) : type;
}

std::optional<DType> NumberType(const arrow::DataType& type) {
  switch (type.id()) {
    case Id::BOOL:
      return DType::kBool;
    case Id::INT8:
      return DType::kInt8;
    case Id::INT16:
      return DType::kInt16;
    case Id::INT32:
    case Id::DATE32:
    case Id::TIME32:
    case Id::INTERVAL_MONTHS:
      return DType::kInt32;
    case Id::INT64:
    case Id::DATE64:
    case Id::TIME64:
    case Id::TIMESTAMP:
    case Id::DURATION:
      return DType::kInt64;
    case Id::UINT8:
      return DType::kUint8;
    case Id::UINT16:
      return DType::kUint16;
    case Id::UINT32:
      return DType::kUint32;
    case Id::UINT64:
      return DType::kUint64;
    case Id::HALF_FLOAT:
      return DType::kFloat16;
    case Id::FLOAT:
      return DType::kFloat32;
    case Id::DOUBLE:
      return DType::kFloat64;
    default:
      const bool fits =
          arrow::is_decimal(type.id()) && static_cast<const arrow::DecimalType&>(type).precision() <= kDigitsInDouble;
      return fits ? std::optional(DType::kFloat64) : std::nullopt;
  }
}

std::optional<DType> BlobType(const arrow::DataType& type) {
  switch (type.id()) {
    case Id::STRING:
    case Id::LARGE_STRING:
    case Id::STRING_VIEW:
      return DType::kString;
    case Id::BINARY:
    case Id::LARGE_BINARY:
    case Id::BINARY_VIEW:
    case Id::FIXED_SIZE_BINARY:
      return DType::kBytes;
    default:
      return std::nullopt;
  }
}

bool IsList(const arrow::DataType& type) { return arrow::is_list(type.id()) || arrow::is_list_view(type.id()); }

std::optional<Cell> Resolve(Cell cell) {
  CheckWithin(cell.index, 1, cell.array->length());
  const uint8_t* const validity = cell.array->null_bitmap_data();
  if (validity != nullptr && !arrow::bit_util::GetBit(validity, cell.array->offset() + cell.index)) return std::nullopt;
  switch (cell.id()) {
    case Id::NA:
      return std::nullopt;
    case Id::EXTENSION:
      return Resolve({cell.As<arrow::ExtensionArray>().storage().get(), cell.index});
    case Id::DICTIONARY: {
      const auto& array = cell.As<arrow::DictionaryArray>();
      return Resolve({array.dictionary().get(), array.GetValueIndex(cell.index)});
    }
    case Id::RUN_END_ENCODED:
      return Resolve({cell.As<arrow::RunEndEncodedArray>().values().get(),
                      arrow::ree_util::FindPhysicalIndex(*cell.array->data(), cell.index, cell.array->offset())});
    case Id::SPARSE_UNION:
    case Id::DENSE_UNION:
      return Resolve(UnionMember(cell));
    default:
      return cell;
  }
}

Items ItemsOf(Cell cell) {
  switch (cell.id()) {
    case Id::LIST:
    case Id::MAP:
      return ListItems<arrow::ListArray>(cell);
    case Id::LARGE_LIST:
      return ListItems<arrow::LargeListArray>(cell);
    case Id::LIST_VIEW:
      return ListItems<arrow::ListViewArray>(cell);
    case Id::LARGE_LIST_VIEW:
      return ListItems<arrow::LargeListViewArray>(cell);
    case Id::FIXED_SIZE_LIST:
      return ListItems<arrow::FixedSizeListArray>(cell);
    default:
      Damaged("a value is not the list that the schema says");
  }
}

absl::string_view BytesOf(Cell cell) {
  if (arrow::is_binary_like(cell.id())) return OffsetBytes<int32_t>(cell);
  if (arrow::is_large_binary_like(cell.id())) return OffsetBytes<int64_t>(cell);
  if (arrow::is_binary_view_like(cell.id())) return ViewBytes(cell);
  const int64_t width = cell.array->type()->byte_width();
  return PartOf(cell.array->data()->buffers.at(1), (cell.array->offset() + cell.index) * width, width);
}

std::string DecimalText(Cell cell) {
  switch (cell.id()) {
    case Id::DECIMAL32:
      return cell.As<arrow::Decimal32Array>().FormatValue(cell.index);
    case Id::DECIMAL64:
      return cell.As<arrow::Decimal64Array>().FormatValue(cell.index);
    case Id::DECIMAL128:
      return cell.As<arrow::Decimal128Array>().FormatValue(cell.index);
    default:
      return cell.As<arrow::Decimal256Array>().FormatValue(cell.index);
  }
}

void PutNumber(Cell cell, std::byte* out) {
  if (cell.id() == Id::BOOL) {
    *out = static_cast<std::byte>(cell.As<arrow::BooleanArray>().Value(cell.index));
  } else if (arrow::is_decimal(cell.id())) {
    const double value = DecimalValue(cell);
    std::memcpy(out, &value, sizeof(value));
  } else {
    const absl::string_view bytes = BytesOf(cell);
    std::memcpy(out, bytes.data(), bytes.size());
  }
}

}  // namespace shardfeed::server::columnar
