#include "server/format/zarr/data_type.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/array/numpy_types.h"
#include "server/format/numbers.h"
#include "server/format/values.h"

namespace shardfeed::server {
namespace {

Type VariableType(DType dtype) {
  return {.element_size = kViewSize,
          .members = {{.kind = ValueKind::kVariableBytes, .dtype = dtype, .size = kViewSize}},
          .holds_views = true};
}

// Version 3's name as numpy would write the type. Empty if it would not.
std::string AsNumpy(absl::string_view name, const Json& settings) {
  const uint64_t length = settings["length_bytes"].Count().value_or(0);
  if (name == "fixed_length_utf32") return absl::StrCat("<U", length / 4);
  if (name == "null_terminated_bytes") return absl::StrCat("|S", length);
  if (name == "raw_bytes") return absl::StrCat("|V", length);
  if (name == "numpy.datetime64" || name == "numpy.timedelta64") {
    const uint64_t scale = settings["scale_factor"].Count().value_or(1);
    return absl::StrCat(name == "numpy.datetime64" ? "<M8[" : "<m8[", scale == 1 ? "" : absl::StrCat(scale),
                        settings["unit"].Text(), "]");
  }
  if (uint64_t bits = 0; absl::ConsumePrefix(&name, "r") && absl::SimpleAtoi(name, &bits) && bits % 8 == 0) {
    return absl::StrCat("|V", bits / 8);
  }
  return "";
}

template <typename T>
std::optional<std::string> CastFill(T value, DType dtype) {
  std::string element(DTypeSize(dtype), '\0');
  const absl::Status status = CastNumbers(*kDTypeOf<T>, reinterpret_cast<const std::byte*>(&value), 1, dtype,
                                          reinterpret_cast<std::byte*>(element.data()));
  return status.ok() ? std::optional(element) : std::nullopt;
}

std::optional<std::string> NumberFill(const Json& fill, DType dtype) {
  const std::string text = fill.Text();
  if (uint64_t bits = 0; text.starts_with("0x") && absl::SimpleHexAtoi(text, &bits)) {
    return std::string(reinterpret_cast<const char*>(&bits), DTypeSize(dtype));
  }
  if (const auto truth = fill.As<bool>()) return CastFill(*truth, dtype);
  if (const auto whole = text == "NaT" ? INT64_MIN : fill.As<int64_t>()) return CastFill(*whole, dtype);
  if (const auto large = fill.As<uint64_t>()) return CastFill(*large, dtype);
  const std::optional<double> real = RealIn(fill);
  return real ? CastFill(*real, dtype) : std::nullopt;
}

std::optional<std::string> ComplexFill(const Json& fill, DType dtype) {
  const DType part = dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  const std::vector<Json> parts = fill.Items();
  if (parts.size() != 2) return NumberFill(fill, part);
  const auto real = NumberFill(parts[0], part);
  const auto imaginary = NumberFill(parts[1], part);
  return real && imaginary ? std::optional(*real + *imaginary) : std::nullopt;
}

// As base64, or as a list of bytes.
std::optional<std::string> BytesFill(const Json& fill) {
  std::string bytes;
  for (const Json& byte : fill.Items()) bytes += static_cast<char>(byte.Count().value_or(0));
  return !fill.is_text() || absl::Base64Unescape(fill.Text(), &bytes) ? std::optional(bytes) : std::nullopt;
}

// The parser has checked that the text is UTF-8.
std::string Utf32Fill(const std::string& text) {
  std::u32string wide(text.size(), 0);
  size_t count = 0;
  for (size_t at = 0; at < wide.size(); ++at) {
    const auto byte = static_cast<uint8_t>(text[at]);
    const int ones = std::countl_one(byte);
    ones == 1 ? wide[count - 1] = wide[count - 1] << 6 | (byte & 0x3F) : wide[count++] = byte & (0x7F >> ones);
  }
  return {reinterpret_cast<const char*>(wide.data()), 4 * count};
}

}  // namespace

absl::Status BadMetadata(absl::string_view key) {
  return DataLoss("its '", key, "' is not as Zarr has it; restore the store, or mend its metadata");
}

absl::Status NotSupported(absl::string_view what) {
  return Unimplemented(what, " is not supported; write the array without it, or leave it out with --fields");
}

absl::StatusOr<Type> ZarrType(const Json& data_type, absl::string_view objects) {
  const std::string name = data_type.is_object() ? data_type["name"].Text() : data_type.Text();
  if (name == "string" || (name == "|O" && objects == "vlen-utf8")) return VariableType(DType::kString);
  if (name == "bytes" || name == "variable_length_bytes" || (name == "|O" && objects == "vlen-bytes")) {
    return VariableType(DType::kBytes);
  }
  if (name == "|O") return NotSupported(absl::StrCat("an array of Python objects in ", Quoted(objects)));
  if (const std::optional<DType> dtype = DTypeFromName(name); dtype && *dtype <= DType::kComplex128) {
    return Type{DTypeSize(*dtype), {{.kind = ValueKind::kNumber, .dtype = *dtype, .size = DTypeSize(*dtype)}}};
  }
  const std::string numpys = AsNumpy(name, data_type["configuration"]);
  const std::optional<PythonLiteral> literal = numpys.empty() ? ParsePythonLiteral(data_type.ToString(), true)
                                                              : PythonLiteral{PythonLiteral::Kind::kString, numpys};
  const absl::StatusOr<Encoding> type =
      literal && literal->kind != PythonLiteral::Kind::kDictionary ? EncodingOf(*literal) : absl::UnknownError("");
  if (!type.ok() || !type->IsValid()) {
    return NotSupported("the type " + Quoted(name.empty() ? data_type.ToString() : name));
  }
  return Type(*type);
}

std::optional<double> RealIn(const Json& value) {
  const std::string text = value.Text();
  if (text == "NaN") return std::nan("");
  if (text == "Infinity" || text == "-Infinity") return text == "Infinity" ? HUGE_VAL : -HUGE_VAL;
  return value.As<double>();
}

absl::StatusOr<std::string> FillValue(const Json& fill, const Type& type) {
  const Member& member = type.members[0];
  std::optional<std::string> element = "";
  if (type.holds_views) return member.dtype == DType::kString ? fill.Text() : BytesFill(fill).value_or("");
  if (fill.exists() && member.kind == ValueKind::kNumber && member.name.empty()) {
    element = IsComplex(member.dtype) ? ComplexFill(fill, member.dtype) : NumberFill(fill, member.dtype);
  } else if (fill.exists()) {
    element = member.kind == ValueKind::kUtf32 && member.name.empty() ? Utf32Fill(fill.Text()) : BytesFill(fill);
  }
  if (!element || element->size() > type.element_size) return BadMetadata("fill_value");
  element->resize(type.element_size);
  return *element;
}

size_t SwappedWidth(const Type& type) {
  const Member& member = type.members[0];
  if (!member.name.empty()) return 1;
  if (member.kind == ValueKind::kUtf32) return 4;
  return member.kind != ValueKind::kNumber ? 1 : IsComplex(member.dtype) ? member.size / 2 : member.size;
}

}  // namespace shardfeed::server
