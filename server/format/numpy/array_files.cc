#include "server/format/numpy/array_files.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/wire.h"
#include "server/format/numpy/python_literal.h"

namespace shardfeed::server {
namespace {

using Kind = PythonLiteral::Kind;

absl::Status BadHeader() { return DataLoss("its header is not as numpy writes one; restore it from a good copy"); }

absl::StatusOr<FileIndex> IndexOf(Format format, Shape shape, uint64_t address, Encoding encoding) {
  encoding.storage = Storage::kContiguous;
  FileIndex index{.groups = {{{0, 1}}},
                  .arrays = {{std::move(shape), address}},
                  .entries = {{kSoleArray}},
                  .encodings = {std::move(encoding)},
                  .format = format};
  return DecodeIndex(ToWire(index));  // Which checks it.
}

absl::StatusOr<Shape> ShapeOf(const PythonLiteral& literal) {
  if (literal.kind != Kind::kSequence) return BadHeader();
  Shape shape;
  for (const PythonLiteral& item : literal.items) {
    const absl::StatusOr<uint64_t> size = ParseCount(absl::StripSuffix(item.text, "L"));  // Python 2 wrote the L.
    if (!size.ok()) return BadHeader();
    shape.push_back(*size);
  }
  return shape;
}

// From a type such as "<f4" or "|S12".
absl::StatusOr<Member> MemberOf(absl::string_view type) {
  if (type.size() < 2 || !absl::StrContains("<>|=", type[0])) return BadHeader();
  if (type[1] == 'O') {
    return Unimplemented("it holds pickled Python objects, which are never loaded; save arrays of numbers or strings, ",
                         "or write ragged rows as JSON Lines");
  }
  const absl::StatusOr<uint64_t> count = ParseCount(type.substr(2, type.find('[') - 2));
  if (!count.ok() || *count > kMaxChunkBytes) return BadHeader();
  Member member{.big_endian = type[0] == '>', .size = *count * (type[1] == 'U' ? 4 : 1)};
  if (const absl::StatusOr<StoredType> number = ParseStoredType(type); number.ok()) {
    member.kind = ValueKind::kNumber;
    member.dtype = number->dtype;
  } else if (absl::StrContains("SUV", type[1]) && member.size > 0) {
    member.kind = type[1] == 'S'   ? ValueKind::kStringNullPadded
                  : type[1] == 'U' ? ValueKind::kUtf32
                                   : ValueKind::kOpaque;
    member.dtype = type[1] == 'V' ? DType::kBytes : DType::kString;
  } else {
    member.unserved_type = absl::StrCat("numpy's ", type);
  }
  return member;
}

// A structured type is a list of (name, type) or (name, type, shape), end to end. Gaps have no name.
absl::StatusOr<Encoding> EncodingOf(const PythonLiteral& type) {
  if (type.kind == Kind::kString) {
    SF_ASSIGN_OR_RETURN(const Member member, MemberOf(type.text));
    return Encoding{.element_size = member.size, .members = {member}};
  }
  Encoding whole;
  for (const PythonLiteral& field : type.items) {
    if (field.items.size() < 2) return BadHeader();
    const PythonLiteral& title = field.items[0];
    const std::string& name = title.items.empty() ? title.text : title.items.back().text;
    SF_ASSIGN_OR_RETURN(Encoding part, EncodingOf(field.items[1]));
    SF_ASSIGN_OR_RETURN(const Shape shape, field.items.size() > 2 ? ShapeOf(field.items[2]) : Shape());
    const uint64_t size = SaturatingProduct(shape, part.element_size);
    for (Member& member : part.members) {
      member.name = member.name.empty() ? name : absl::StrCat(name, "/", member.name);
      member.offset = SaturatingAdd(member.offset, whole.element_size);
      for (size_t d = shape.size(); d-- > 0;) {
        member.shape.insert(member.shape.begin(), shape[d]);
        member.strides.insert(member.strides.begin(),
                              SaturatingProduct(std::span(shape).subspan(d + 1), part.element_size));
      }
      if (!name.empty() && size > 0) whole.members.push_back(std::move(member));
    }
    whole.element_size = SaturatingAdd(whole.element_size, size);
  }
  return whole;
}

absl::StatusOr<FileIndex> ParseNpy(absl::string_view header, bool is_utf8, uint64_t address, uint64_t file_size) {
  const PythonLiteral dictionary = ParsePythonLiteral(header, is_utf8).value_or(PythonLiteral());
  const PythonLiteral* type = dictionary.Find("descr");
  const PythonLiteral* order = dictionary.Find("fortran_order");
  const PythonLiteral* sizes = dictionary.Find("shape");
  if (type == nullptr || sizes == nullptr || order == nullptr || (order->text != "True" && order->text != "False")) {
    return BadHeader();
  }
  SF_ASSIGN_OR_RETURN(Encoding encoding, EncodingOf(*type));
  SF_ASSIGN_OR_RETURN(Shape shape, ShapeOf(*sizes));
  encoding.column_major =
      order->text == "True" && std::count_if(shape.begin(), shape.end(), [](uint64_t size) { return size > 1; }) > 1;
  const uint64_t size = SaturatingProduct(shape, encoding.element_size);
  if (size != file_size - address) {
    return DataLoss("its shape ", FormatShape(shape), " takes ", CountOf(size, "byte"), " but it has ",
                    FormatCount(file_size - address),
                    size > file_size - address
                        ? ", so it is truncated; restore it from a good copy"
                        : ", so more was written after the array; save each array to a file of its own");
  }
  return IndexOf(Format::kNpy, std::move(shape), address, std::move(encoding));
}

}  // namespace

// After the magic come a major and a minor version, the header's length in two or four bytes, and the header.
absl::StatusOr<FileIndex> IndexNpy(const ByteSource& source) {
  constexpr uint32_t kLongestHeader = 4 << 20;
  const std::string name = Printable(source.name());
  SF_ASSIGN_OR_RETURN(const std::string start, source.ReadHead(12));
  if (start.size() < 12 || !absl::StartsWith(start, kNpyMagic)) {
    return DataLoss(name,
                    ": it does not start as a .npy file does; restore it, or if it is bare numbers set format = "
                    "\"raw\" and 'dtype'");
  }
  const char version = start[6];
  const size_t first = version == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, &start[8], first - 8);
  if (version < 1 || version > 3 || length > kLongestHeader || first + length > source.size()) {
    return About(name, BadHeader());
  }
  SF_ASSIGN_OR_RETURN(const std::string head, source.ReadHead(first + length));
  absl::StatusOr<FileIndex> index =
      ParseNpy(absl::string_view(head).substr(first), version == 3, head.size(), source.size());
  if (!index.ok()) return About(name, index.status());
  return index;
}

absl::StatusOr<FileIndex> IndexRaw(const ByteSource& source, const FormatOptions& options) {
  const std::string name = Printable(source.name());
  const uint64_t width = options.dtype ? DTypeSize(options.dtype->dtype) : 0;
  if (width == 0) {
    return InvalidArgument(name, ": it does not say what type its numbers have; set 'dtype' (--dtype), such as uint16");
  }
  const uint64_t skipped = options.skip_bytes.value_or(0);
  if (skipped > source.size() || (source.size() - skipped) % width != 0) {
    return FailedPrecondition(name, ": its ", CountOf(source.size(), "byte"),
                              skipped == 0 ? "" : absl::StrCat(", less ", skipped, ","), " are no whole number of ",
                              DTypeName(options.dtype->dtype),
                              " values; correct 'dtype' or 'skip_bytes', or restore the file");
  }
  const Member member{.kind = ValueKind::kNumber,
                      .dtype = options.dtype->dtype,
                      .big_endian = options.dtype->big_endian,
                      .size = width};
  return IndexOf(Format::kRaw, {(source.size() - skipped) / width}, skipped,
                 {.element_size = width, .members = {member}});
}

}  // namespace shardfeed::server
