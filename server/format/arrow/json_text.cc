#include "server/format/arrow/json_text.h"

#include <arrow/type_traits.h>

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/format/arrow/library.h"
#include "server/format/numbers.h"

namespace shardfeed::server::columnar {
namespace {

void AppendString(absl::string_view text, std::string& out) {
  const auto needs_escape = [](char letter) {
    return letter == '"' || letter == '\\' || static_cast<uint8_t>(letter) < 0x20;
  };
  out += '"';
  for (const char* at = text.begin(); at != text.end(); ++at) {
    const char* const plain = std::exchange(at, std::find_if(at, text.end(), needs_escape));
    out.append(plain, at);
    if (at == text.end()) break;
    const size_t place = absl::string_view("\"\\\n\t\r\b\f").find(*at);
    if (place == absl::string_view::npos) {
      absl::StrAppendFormat(&out, "\\u%04x", *at);
    } else {
      out += {'\\', "\"\\ntrbf"[place]};
    }
  }
  out += '"';
}

template <typename T>
T NumberAs(Cell cell, DType dtype) {
  std::array<std::byte, sizeof(uint64_t)> stored{};
  PutNumber(cell, stored.data());
  T value{};
  CastNumbers(dtype, stored.data(), 1, *kDTypeOf<T>, reinterpret_cast<std::byte*>(&value)).IgnoreError();  // It widens.
  return value;
}

void AppendNumber(Cell cell, DType dtype, std::string& out) {
  if (dtype == DType::kBool) {
    return absl::StrAppend(&out, cell.As<arrow::BooleanArray>().Value(cell.index) ? "true" : "false");
  }
  if (dtype == DType::kUint64) return absl::StrAppend(&out, NumberAs<uint64_t>(cell, dtype));
  if (IsInteger(dtype)) return absl::StrAppend(&out, NumberAs<int64_t>(cell, dtype));
  const auto value = NumberAs<double>(cell, dtype);
  if (!std::isfinite(value)) {
    return absl::StrAppend(&out, std::isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
  }
  std::array<char, 32> digits{};
  const absl::string_view text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr - digits.data());
  absl::StrAppend(&out, text, text.find_first_of(".e") == absl::string_view::npos ? ".0" : "");
}

template <typename Append>
void AppendAll(absl::string_view brackets, int64_t count, std::string& out, Append append) {
  out += brackets[0];
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) out += ',';
    append(i);
  }
  out += brackets[1];
}

void AppendMap(Cell cell, std::string& out) {
  const Items pairs = ItemsOf(cell);
  const auto& both = pairs[0].As<arrow::StructArray>();
  const bool is_object = BlobType(PlainType(*both.field(0)->type())) == DType::kString;
  AppendAll(is_object ? "{}" : "[]", pairs.count, out, [&](int64_t i) {
    out += is_object ? "" : "[";
    AppendJson({both.field(0).get(), pairs.first + i}, out);
    out += is_object ? ':' : ',';
    AppendJson({both.field(1).get(), pairs.first + i}, out);
    out += is_object ? "" : "]";
  });
}

}  // namespace

void AppendJson(Cell unresolved, std::string& out) {
  const std::optional<Cell> resolved = Resolve(unresolved);
  if (!resolved) return absl::StrAppend(&out, "null");
  const Cell cell = *resolved;
  const arrow::DataType& type = *cell.array->type();
  if (const std::optional<DType> blob = BlobType(type)) {
    return blob == DType::kString ? AppendString(BytesOf(cell), out)
                                  : AppendString(absl::Base64Escape(BytesOf(cell)), out);
  }
  if (arrow::is_decimal(type.id())) return absl::StrAppend(&out, DecimalText(cell));
  if (const std::optional<DType> number = NumberType(type)) return AppendNumber(cell, *number, out);
  switch (type.id()) {
    case arrow::Type::MAP:
      return AppendMap(cell, out);
    case arrow::Type::STRUCT:
      return AppendAll("{}", type.num_fields(), out, [&](int64_t i) {
        AppendString(type.field(static_cast<int>(i))->name(), out);
        out += ':';
        AppendJson({cell.As<arrow::StructArray>().field(static_cast<int>(i)).get(), cell.index}, out);
      });
    case arrow::Type::INTERVAL_DAY_TIME: {
      const auto value = cell.As<arrow::DayTimeIntervalArray>().Value(cell.index);
      return absl::StrAppend(&out, R"({"days":)", value.days, R"(,"milliseconds":)", value.milliseconds, "}");
    }
    case arrow::Type::INTERVAL_MONTH_DAY_NANO: {
      const auto value = cell.As<arrow::MonthDayNanoIntervalArray>().Value(cell.index);
      return absl::StrAppend(&out, R"({"months":)", value.months, R"(,"days":)", value.days, R"(,"nanoseconds":)",
                             value.nanoseconds, "}");
    }
    default:
      const Items items = ItemsOf(cell);
      return AppendAll("[]", items.count, out, [&](int64_t i) { AppendJson(items[i], out); });
  }
}

}  // namespace shardfeed::server::columnar
