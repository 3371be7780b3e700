#include "server/format/arrow/value_writer.h"

#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>

#include <cstring>

#include "common/arithmetic.h"
#include "server/format/arrow/json_text.h"
#include "server/format/arrow/library.h"
#include "server/format/arrow/value_rule.h"

namespace shardfeed::server::columnar {
namespace {

std::optional<Cell> MemberAt(const arrow::Array& array, int64_t row, size_t depth) {
  std::optional<Cell> cell = Resolve({&array, row});
  for (; cell && depth > 0 && cell->id() == arrow::Type::STRUCT; --depth) {
    cell = Resolve({cell->As<arrow::StructArray>().field(0).get(), cell->index});
  }
  return cell;
}

}  // namespace

ValueWriter::ValueWriter(const Column& column, Values& out)
    : member_(column.type().members[0]),
      element_size_(column.type().element_size),
      is_json_(member_.kind == ValueKind::kVariableBytes && !member_.notes.empty()),
      out_(out) {
  if (column.rule == nullptr || !column.rule->fallback) return;
  const absl::string_view fallback = *column.rule->fallback;
  (static_cast<Fallback>(fallback[0]) == Fallback::kNumber ? for_number_ : for_value_) = fallback.substr(1);
}

void ValueWriter::Add(const std::shared_ptr<arrow::Array>& array, size_t depth) {
  const bool is_one_number = member_.kind == ValueKind::kNumber && member_.shape.empty() && depth == 0;
  if (const auto numbers = is_one_number ? StoredNumbers({array.get(), 0, array->length()}) : std::nullopt) {
    std::copy(numbers->begin(), numbers->end(), reinterpret_cast<char*>(out_.elements.data()) + row_ * element_size_);
    row_ += array->length();
    return;
  }
  for (int64_t i = 0; i < array->length(); ++i) {
    std::byte* const element = NextRow();
    if (!Write(MemberAt(*array, i, depth), element)) NoteMissing(element);
  }
  if (std::exchange(borrows_, false)) out_.arena.Hold(array, arrow::util::TotalBufferSize(*array));
}

void ValueWriter::AddConstant(std::optional<absl::string_view> text, uint64_t rows) {
  const std::string number =
      text && member_.kind == ValueKind::kNumber ? NumberBytes(*text, member_.dtype).value() : "";
  const absl::string_view kept = out_.arena.Copy(text.value_or(""));
  for (uint64_t i = 0; i < rows; ++i) {
    std::byte* const element = NextRow();
    if (text) {
      number.empty() ? PutView(kept, element) : void(std::memcpy(element, number.data(), number.size()));
    } else if (!Write(std::nullopt, element)) {
      NoteMissing(element);
    }
  }
}

void ValueWriter::NoteMissing(std::byte* element) {
  std::memset(element, 0, element_size_);
  out_.missing.resize(out_.elements.size() / element_size_);
  out_.missing[row_ - 1] = true;
}

bool ValueWriter::Write(std::optional<Cell> cell, std::byte* out) {
  scratch_.clear();
  if (!cell && for_value_) {  // It is copied, since a unit may outlive its dataset.
    member_.is_variable() ? PutView(out_.arena.Copy(*for_value_), out)
                          : void(std::memcpy(out, for_value_->data(), element_size_));
    return true;
  }
  switch (member_.kind) {
    case ValueKind::kNumber:
      if (!AppendArray(cell, element_size_ / member_.size)) return false;
      std::memcpy(out, scratch_.data(), element_size_);
      return true;
    case ValueKind::kVariableBytes:
      if (!cell) return false;
      if (is_json_) AppendJson(*cell, scratch_);
      if (!is_json_ && !BlobType(*cell->array->type())) Damaged("a value is not the text that the schema says");
      borrows_ |= !is_json_;
      PutView(is_json_ ? out_.arena.Copy(scratch_) : BytesOf(*cell), out);
      return true;
    case ValueKind::kListOfRows:
      return cell ? WriteListOfRows(*cell, out) : WriteRow(cell, out);
    default:
      return member_.shape.empty() ? WriteRow(cell, out) : WriteRows(cell, 0, out);
  }
}

// Variable rows within the fixed lists from `dimension` on.
bool ValueWriter::WriteRows(std::optional<Cell> cell, uint64_t dimension, std::byte* out) {
  if (dimension == member_.shape.size()) return WriteRow(cell, out);
  const std::optional<Items> items = cell ? std::optional(ItemsOf(*cell)) : std::nullopt;
  if (items && static_cast<uint64_t>(items->count) != member_.shape[dimension]) {
    Damaged("a list is not of its fixed size");
  }
  for (uint64_t i = 0; i < member_.shape[dimension]; ++i) {
    const std::optional<Cell> item = items ? Resolve((*items)[static_cast<int64_t>(i)]) : std::nullopt;
    if (!WriteRows(item, dimension + 1, out + i * member_.strides[dimension])) return false;
  }
  return true;
}

bool ValueWriter::WriteRow(std::optional<Cell> cell, std::byte* out) {
  PutView({}, out);
  if (!cell) return for_number_.has_value();
  const Items items = ItemsOf(*cell);
  if (const std::optional<absl::string_view> numbers =
          member_.item_shape.empty() ? StoredNumbers(items) : std::nullopt) {
    borrows_ = true;
    PutView(*numbers, out);
    return true;
  }
  scratch_.clear();
  const uint64_t in_item = SaturatingProduct(member_.item_shape);
  for (int64_t i = 0; i < items.count; ++i) {
    if (!AppendArray(Resolve(items[i]), in_item)) return false;
  }
  PutView(out_.arena.Copy(scratch_), out);
  return true;
}

bool ValueWriter::WriteListOfRows(Cell cell, std::byte* out) {
  const Items rows = ItemsOf(cell);
  scratch_.assign((1 + rows.count) * sizeof(int64_t), '\0');
  std::memcpy(scratch_.data(), &rows.count, sizeof(int64_t));
  for (int64_t i = 0; i < rows.count; ++i) {
    const std::optional<Cell> row = Resolve(rows[i]);
    if (!row && for_number_) continue;
    if (!row) return false;
    const Items items = ItemsOf(*row);
    const size_t before = scratch_.size();
    if (!AppendNumbers(items)) return false;
    if (scratch_.size() - before != items.count * DTypeSize(member_.dtype)) {
      Damaged("its lists nest deeper than the schema says");
    }
    std::memcpy(&scratch_[(1 + i) * sizeof(int64_t)], &items.count, sizeof(int64_t));
  }
  PutView(out_.arena.Copy(scratch_), out);
  return true;
}

// A number, or lists at any depth that hold `count` of them.
bool ValueWriter::AppendArray(std::optional<Cell> cell, uint64_t count) {
  const size_t width = DTypeSize(member_.dtype);
  if (!cell) {
    for (uint64_t i = 0; i < count && for_number_; ++i) scratch_.append(for_number_->data(), width);
    return for_number_.has_value();
  }
  if (!IsList(*cell->array->type())) {
    if (count != 1 || NumberType(*cell->array->type()) != member_.dtype) {
      Damaged("a value is not the number that the schema says");
    }
    scratch_.resize(scratch_.size() + width);
    PutNumber(*cell, reinterpret_cast<std::byte*>(&scratch_[scratch_.size() - width]));
    return true;
  }
  const Items items = ItemsOf(*cell);
  if (items.count == 0 || count % items.count != 0) Damaged("a list is not of its fixed size");
  if (static_cast<uint64_t>(items.count) == count) return AppendNumbers(items);
  for (int64_t i = 0; i < items.count; ++i) {
    if (!AppendArray(Resolve(items[i]), count / items.count)) return false;
  }
  return true;
}

bool ValueWriter::AppendNumbers(Items items) {
  if (const std::optional<absl::string_view> numbers = StoredNumbers(items)) {
    scratch_.append(numbers->data(), numbers->size());
    return true;
  }
  for (int64_t i = 0; i < items.count; ++i) {
    if (!AppendArray(Resolve(items[i]), 1)) return false;
  }
  return true;
}

std::optional<absl::string_view> ValueWriter::StoredNumbers(Items items) const {
  const arrow::Array& array = *items.array;
  if (items.count == 0) return absl::string_view();
  if (NumberType(*array.type()) != member_.dtype || member_.dtype == DType::kBool ||
      arrow::is_decimal(array.type_id()) || array.null_count() != 0) {
    return std::nullopt;
  }
  const absl::string_view first = BytesOf(items[0]);
  return absl::string_view(first.data(), first.size() * items.count);
}

}  // namespace shardfeed::server::columnar
