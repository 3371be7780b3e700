#include "server/format/column_reads.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/format/format.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

// What is read whole is also kept whole, at 8 bytes a value or more.
constexpr uint64_t kMostValues = uint64_t{1} << 30;
constexpr uint64_t kBytesAtOnce = 4 << 20;

uint64_t RowBytes(const Column& column) {
  return Projection().RowElements(column.shape()) * column.type().element_size;
}

absl::Status TooLarge(const Column& column) {
  return ResourceExhausted(Describe(column), ": it has to be read whole, and its shape ", FormatShape(column.shape()),
                           " is too large for that; split it among several files");
}

absl::Status CheckReadableWhole(const Column& column) {
  // No filter shrinks a table of this kind by more, so an array that is larger still has not been written.
  constexpr uint64_t kBestCompression = 2000;
  const uint64_t plausible =
      SaturatingAdd(SaturatingMultiply(column.file->source()->size(), kBestCompression), 16 << 20);
  if (column.others == nullptr && column.file->source()->keys() == nullptr &&
      !column.file->format().traits().is_table &&
      SaturatingProduct(column.shape(), column.type().element_size) > plausible) {
    return DataLoss(Describe(column), ": its shape ", FormatShape(column.shape()),
                    " is far more than the file can hold, and it has to be read ",
                    "whole; resize it to what was written, or leave it out");
  }
  return SaturatingProduct(column.shape(), SaturatingProduct(column.member->shape)) > kMostValues ? TooLarge(column)
                                                                                                  : absl::OkStatus();
}

// `use` gets the column's elements, some units at a time, and the offsets of its values in each.
template <typename Use>
absl::Status ForEachPart(const Column& column, Use use) {
  const uint64_t rows = column.file->UnitsOf(column, Projection()).rows;
  if (RowBytes(column) == 0 || rows == 0) return absl::OkStatus();
  SF_RETURN_IF_ERROR(CheckReadableWhole(column));
  const std::vector<uint64_t> offsets = ValueOffsets(*column.member);
  for (Run part; part.end() < rows;) {
    Values values;
    SF_ASSIGN_OR_RETURN(part, ReadPart(column, {part.end(), rows - part.end()}, values));
    if (const auto missing = std::find(values.missing.begin(), values.missing.end(), true);
        missing != values.missing.end()) {
      return NoValueIn(column, part.first + (missing - values.missing.begin()));
    }
    SF_RETURN_IF_ERROR(use(values.elements.span(), offsets));
  }
  return absl::OkStatus();
}

std::vector<const std::byte*> ValuesIn(const Column& column, std::span<const std::byte> elements,
                                       const std::vector<uint64_t>& offsets) {
  std::vector<const std::byte*> values;
  for (size_t at = 0; at < elements.size(); at += column.type().element_size) {
    for (const uint64_t offset : offsets) values.push_back(&elements[at + offset]);
  }
  return values;
}

absl::Status WrongType(const Column& column, absl::string_view wanted) {
  return FailedPrecondition(Describe(column), ": it holds ", TypeName(*column.member), " where ", wanted,
                            " are needed; name another array");
}

template <typename T, typename Use>
absl::Status ForEachNumber(const Column& column, Use use) {
  const Member& member = *column.member;
  const uint64_t element_size = column.type().element_size;
  std::vector<T> numbers;
  Buffer stored;
  return ForEachPart(column, [&](std::span<const std::byte> elements, const auto& offsets) {
    numbers.resize(elements.size() / element_size * offsets.size());
    ExtractNumbers(member, offsets, elements, element_size, stored.Ensure(numbers.size() * member.size).data());
    absl::Status status = CastNumbers(member.dtype, stored.data(), numbers.size(), *kDTypeOf<T>,
                                      reinterpret_cast<std::byte*>(numbers.data()));
    if (!status.ok()) {
      return FailedPrecondition(Describe(column), ": ", status.message(), "; name another array, or mend this one");
    }
    std::for_each(numbers.begin(), numbers.end(), use);
    return status;
  });
}

template <typename T>
absl::StatusOr<std::vector<T>> ReadNumbers(const Column& column) {
  std::vector<T> numbers;
  SF_RETURN_IF_ERROR(ForEachNumber<T>(column, [&](T number) { numbers.push_back(number); }));
  return numbers;
}

uint64_t LengthOfView(const Member& member, absl::string_view value) {
  uint64_t length = value.size() / member.item_size();
  if (member.kind == ValueKind::kListOfRows && !value.empty()) std::memcpy(&length, value.data(), sizeof(length));
  return length;
}

absl::StatusOr<std::vector<uint64_t>> LengthsIn(const Column& column, std::span<const std::byte> elements) {
  const std::vector<const std::byte*> values = ValuesIn(column, elements, ValueOffsets(*column.member));
  if (!column.type().holds_views) return column.file->LengthsAt(column, values);
  std::vector<uint64_t> lengths(values.size());
  for (size_t i = 0; i < values.size(); ++i) lengths[i] = LengthOfView(*column.member, ViewAt(values[i]));
  return lengths;
}

absl::StatusOr<Attribute> ReadAttribute(const Column& column) {
  const Member& member = *column.member;
  Attribute attribute{.shape = {column.shape().begin(), column.shape().end()}};
  attribute.shape.insert(attribute.shape.end(), member.shape.begin(), member.shape.end());
  if (member.kind != ValueKind::kNumber) {
    SF_ASSIGN_OR_RETURN(attribute.strings, ReadStrings(column));
  } else if (IsComplex(member.dtype)) {
    SF_ASSIGN_OR_RETURN(const auto numbers, ReadNumbers<std::complex<double>>(column));
    for (const auto& number : numbers) attribute.floats.insert(attribute.floats.end(), {number.real(), number.imag()});
  } else if (auto integers = ReadNumbers<int64_t>(column); IsWhole(member.dtype) && integers.ok()) {
    attribute.integers = *std::move(integers);
  } else {
    SF_ASSIGN_OR_RETURN(attribute.floats, ReadDoubles(column));
  }
  return attribute;
}

std::optional<Column> PlainAttribute(Node node, absl::string_view name) {
  const std::optional<Node> found = node.Attribute(name);
  if (!found || !found->type().problem.empty()) return std::nullopt;
  const Member& member = found->type().members[0];
  if (!member.name.empty() || member.kind == ValueKind::kUnserved) return std::nullopt;
  return Column{found->file, found->array, &member};
}

}  // namespace

std::string Place(const Shard& file, absl::string_view path) {
  return absl::StrCat(Printable(file.name()), ": ", Quoted(path.empty() ? "/" : path));
}

std::string JoinPath(absl::string_view parent, absl::string_view child) {
  if (child.empty() || child == ".") return std::string(parent);
  return parent.empty() || child[0] == '/' ? std::string(child) : absl::StrCat(parent, "/", child);
}

absl::StatusOr<Column> ColumnOf(FileSet& files, const Found& found) {
  std::vector<std::string> names;
  if (found.node.group != nullptr) {
    for (const Entry& child : found.node.children()) names.push_back(child.name);
    return FailedPrecondition("it is a group, not an array; name one of its contents (", QuotedList(names), ")");
  }
  SF_ASSIGN_OR_RETURN(Column column, files.Readable(found.node));
  for (const Member& member : column.type().members) {
    if (member.name != found.rest) {
      names.push_back(member.name);
    } else if (member.kind != ValueKind::kUnserved) {
      column.member = &member;
      return column;
    } else {
      return Unimplemented("its type (", Printable(member.unserved_type),
                           ") is not served; choose other fields with --fields");
    }
  }
  if (names[0].empty()) return NotFound("the array is not compound, so it has no members; end the path at the array");
  return NotFound("the array is compound; name one of its members (", QuotedList(names), ") as ARRAY/MEMBER");
}

absl::StatusOr<Column> FindColumn(FileSet& files, Node from, absl::string_view from_path, absl::string_view path) {
  const absl::StatusOr<std::optional<Found>> found = files.Find(from, path);
  absl::StatusOr<Column> column = found.status().ok() ? absl::NotFoundError("") : found.status();
  if (found.ok() && *found) {
    column = ColumnOf(files, **found);
  } else if (found.ok()) {
    // Lists what the deepest group on the way does have.
    absl::string_view known = path;
    std::optional<Found> group;
    while (!group) {
      known = known.substr(0, known.rfind('/') == absl::string_view::npos ? 0 : known.rfind('/'));
      group = files.Find(from, known).value_or(std::nullopt);
    }
    std::vector<std::string> names;
    for (const Entry& child : group->node.children()) names.push_back(JoinPath(known, child.name));
    column = NotFound("there is no such array; choose from ", QuotedList(names), ", or leave the file out");
  }
  if (column.ok()) return column;
  return About(Place(*from.file, JoinPath(from_path, path)), column.status());
}

absl::StatusOr<std::string> Utf32ValueAt(const Column& column, const std::byte* value) {
  std::optional<std::string> text =
      FromUtf32({reinterpret_cast<const char*>(value), column.member->size}, column.member->big_endian);
  if (text) return *std::move(text);
  return DataLoss(Describe(column), ": a string is not valid Unicode; mend it, or restore the file");
}

absl::Status ForEachCount(const Column& column, absl::FunctionRef<void(uint64_t)> use) {
  if (column.member->kind != ValueKind::kNumber || !IsWhole(column.member->dtype)) return WrongType(column, "integers");
  return ForEachNumber<uint64_t>(column, use);
}

absl::StatusOr<std::vector<uint64_t>> ReadCounts(const Column& column) {
  std::vector<uint64_t> counts;
  SF_RETURN_IF_ERROR(ForEachCount(column, [&](uint64_t count) { counts.push_back(count); }));
  return counts;
}

absl::StatusOr<std::vector<double>> ReadDoubles(const Column& column) {
  if (column.member->kind != ValueKind::kNumber || !IsReal(column.member->dtype)) return WrongType(column, "numbers");
  return ReadNumbers<double>(column);
}

absl::StatusOr<Run> ReadPart(const Column& column, Run rows, Values& out) {
  const Projection whole;
  const Units units = column.file->UnitsOf(column, whole);
  const uint64_t row_bytes = RowBytes(column);
  const uint64_t viewed = column.member->is_variable() ? column.file->SizesOf(column).value_or(ValueSizes()).bytes : 0;
  const uint64_t at_once = std::clamp<uint64_t>(kBytesAtOnce / (row_bytes + viewed / units.rows), 1, rows.count);
  Run part{units.Rows(units.NumberOf(rows.first)).first};
  part.count = units.Rows(units.NumberOf(std::min(units.rows, rows.first + at_once) - 1)).end() - part.first;
  if (part.count * row_bytes > kMaxChunkBytes) return TooLarge(column);
  out = {Buffer(part.count * row_bytes)};
  SF_RETURN_IF_ERROR(column.file->Read(column, whole, part, out));
  return part;
}

absl::Status AppendStrings(const Column& column, std::span<const std::byte> elements,
                           std::vector<std::string>& strings) {
  const Member& member = *column.member;
  const std::vector<const std::byte*> values = ValuesIn(column, elements, ValueOffsets(member));
  if (member.is_variable() && column.type().holds_views) {
    for (const std::byte* value : values) strings.emplace_back(ViewAt(value));
  } else if (member.is_variable()) {
    SF_ASSIGN_OR_RETURN(const auto texts, column.file->Follow(column, values));
    for (const std::string& text : texts) strings.emplace_back(TrimBlob(member.kind, text));
  } else if (member.kind == ValueKind::kUtf32) {
    for (const std::byte* value : values) {
      SF_ASSIGN_OR_RETURN(strings.emplace_back(), Utf32ValueAt(column, value));
    }
  } else {
    for (const std::byte* value : values) {
      strings.emplace_back(TrimBlob(member.kind, {reinterpret_cast<const char*>(value), member.size}));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ReadStrings(const Column& column) {
  if (!IsBlob(column.member->dtype)) return WrongType(column, "strings");
  std::vector<std::string> strings;
  SF_RETURN_IF_ERROR(ForEachPart(column, [&](std::span<const std::byte> elements, const auto&) {
    return AppendStrings(column, elements, strings);
  }));
  return strings;
}

absl::Status ForEachLength(const Column& column, absl::FunctionRef<void(uint64_t)> use) {
  return ForEachPart(column, [&](std::span<const std::byte> elements, const auto&) {
    SF_ASSIGN_OR_RETURN(const std::vector<uint64_t> lengths, LengthsIn(column, elements));
    std::for_each(lengths.begin(), lengths.end(), use);
    return absl::OkStatus();
  });
}

absl::Status ForEachLengthAroundDamage(const Column& column, absl::FunctionRef<void(uint64_t)> use) {
  const Units units = column.file->UnitsOf(column, Projection());
  const uint64_t in_row = SaturatingProduct(column.member->shape, Projection().RowElements(column.shape()));
  for (uint64_t unit = 0; unit < units.count() && in_row > 0; ++unit) {
    const Run rows = units.Rows(unit);
    Values values;
    const absl::Status status = ReadPart(column, {rows.first, 1}, values).status();
    const absl::StatusOr<std::vector<uint64_t>> lengths =
        status.ok() ? LengthsIn(column, values.elements.span()) : status;
    if (!lengths.ok() && !IsLastingDamage(lengths.status())) return lengths.status();
    for (uint64_t i = 0; i < rows.count * in_row; ++i) {
      use(lengths.ok() && (values.missing.empty() || !values.missing[i / in_row]) ? (*lengths)[i] : kUnreadLength);
    }
  }
  return absl::OkStatus();
}

std::vector<Attribute> ReadAttributes(Node node, absl::string_view prefix, uint64_t& room) {
  std::vector<Attribute> attributes;
  for (const Entry& entry : node.attributes()) {
    const std::optional<Column> column = PlainAttribute(node, entry.name);
    if (!column) continue;
    const uint64_t values = SaturatingProduct(column->shape(), SaturatingProduct(column->member->shape));
    const uint64_t size = entry.name.size() + 16 + values * (column->member->size + 10);
    absl::StatusOr<Attribute> attribute = size <= room ? ReadAttribute(*column) : absl::OutOfRangeError("");
    if (!attribute.ok()) continue;
    room -= size;
    attribute->name = JoinPath(prefix, entry.name);
    attributes.push_back(*std::move(attribute));
  }
  return attributes;
}

std::string TextAttribute(Node node, absl::string_view name) {
  const std::optional<Column> column = PlainAttribute(node, name);
  if (!column || !IsBlob(column->member->dtype)) return "";
  const absl::StatusOr<std::vector<std::string>> texts = ReadStrings(*column);
  return texts.ok() && texts->size() == 1 ? texts->front() : "";
}

}  // namespace shardfeed::server
