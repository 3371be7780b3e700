#include "server/format/numpy/numpy_formats.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/wire.h"
#include "server/format/array/array_shard.h"
#include "server/format/numpy/python_literal.h"
#include "server/storage/decompression.h"

namespace shardfeed::server {
namespace {

using Kind = PythonLiteral::Kind;

absl::Status BadHeader() { return DataLoss("its header is not as numpy writes one; restore it from a good copy"); }

constexpr absl::string_view kSoleArray = "data";
constexpr absl::string_view kNpyMagic = "\x93NUMPY";

absl::StatusOr<ArrayIndex> IndexOf(Shape shape, uint64_t address, Encoding encoding) {
  encoding.storage = Storage::kContiguous;
  // Decoding checks it.
  return DecodeIndex(
      ToWire(ArrayIndex::OfOne(std::string(kSoleArray), std::move(shape), {address}, std::move(encoding))));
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
    return Encoding{{member.size, {member}}};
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

absl::StatusOr<ArrayIndex> ParseNpy(absl::string_view header, bool is_utf8, uint64_t address, uint64_t file_size) {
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
  return IndexOf(std::move(shape), address, std::move(encoding));
}

// After the magic come a major and a minor version, the header's length in two or four bytes, and the header.
absl::StatusOr<ArrayIndex> IndexNpy(const ByteSource& source) {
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
  absl::StatusOr<ArrayIndex> index =
      ParseNpy(absl::string_view(head).substr(first), version == 3, head.size(), source.size());
  if (!index.ok()) return About(name, index.status());
  return index;
}

std::optional<uint64_t> SkipBytes(const FormatOptions& options) { return options.Get<uint64_t>("skip_bytes"); }

absl::StatusOr<ArrayIndex> IndexRaw(const ByteSource& source, const FormatOptions& options) {
  const std::string name = Printable(source.name());
  const uint64_t width = options.dtype ? DTypeSize(options.dtype->dtype) : 0;
  if (width == 0) {
    return InvalidArgument(name, ": it does not say what type its numbers have; set 'dtype' (--dtype), such as uint16");
  }
  const uint64_t skipped = SkipBytes(options).value_or(0);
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
  return IndexOf({(source.size() - skipped) / width}, skipped, {{width, {member}}});
}

// A table whose columns are the array's members, if it has any.
class OneArrayShard : public ArrayShard {
 public:
  using ArrayShard::ArrayShard;

  std::optional<Found> FindColumn(absl::string_view name) const override {
    const auto is_named = [name](const Member& member) { return !name.empty() && member.name == name; };
    if (std::any_of(members().begin(), members().end(), is_named)) return Found{NodeOf(0), std::string(name)};
    while (absl::ConsumePrefix(&name, "/") || absl::ConsumePrefix(&name, "./")) continue;
    if (!absl::ConsumePrefix(&name, kSoleArray) || (!name.empty() && !absl::ConsumePrefix(&name, "/"))) {
      return std::nullopt;
    }
    return Found{NodeOf(0), std::string(name)};
  }

  std::vector<std::string> ColumnNames() const override {
    std::vector<std::string> names;
    for (const Member& member : members()) names.emplace_back(member.name.empty() ? kSoleArray : member.name);
    return names;
  }

  std::optional<Node> SoleColumn() const override { return NodeOf(0); }

 private:
  const std::vector<Member>& members() const { return index().encodings[0].members; }
};

class OneArrayFormat : public Format {
 public:
  using Format::Format;

  std::string IndexVersion() const override { return "1"; }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    SF_ASSIGN_OR_RETURN(ArrayIndex index, IndexArray(*opening.source, opening.options));
    SF_ASSIGN_OR_RETURN(index.checksum, EndsChecksum(*opening.source));
    return std::make_unique<OneArrayShard>(*this, opening, std::move(index));
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    absl::StatusOr<ArrayIndex> index = DecodeIndex(saved);
    if (!index.ok() || index->arrays.size() != 1 || index->chunk_count != 0) return nullptr;
    return std::make_unique<OneArrayShard>(*this, opening, *std::move(index));
  }

 private:
  virtual absl::StatusOr<ArrayIndex> IndexArray(const ByteSource& source, const FormatOptions& options) const = 0;
};

class Npy : public OneArrayFormat {
 public:
  Npy()
      : OneArrayFormat(
            {.name = "npy", .endings = {{".npy"}}, .magic = kNpyMagic, .choose_rule = CheckNothingDeclared}) {}

 private:
  absl::StatusOr<ArrayIndex> IndexArray(const ByteSource& source, const FormatOptions& /*options*/) const override {
    return IndexNpy(source);
  }
};

class Raw : public OneArrayFormat {
 public:
  Raw()
      : OneArrayFormat({.name = "raw",
                        .endings = {{".bin"}, {".raw"}},
                        .options = {{"skip_bytes", OptionSpec::Kind::kSize}},
                        .choose_rule = CheckNothingDeclared,
                        .needs_dtype = true}) {}

  std::string OptionsKey(const FormatOptions& options) const override {
    return KeyOf(options.format, SkipBytes(options),
                 options.dtype ? std::optional(options.dtype->ToString()) : std::nullopt);
  }

  bool TakesAnyStart(const FormatOptions& options) const override { return SkipBytes(options).has_value(); }

  absl::Status CheckStart(absl::string_view head) const override {
    // Two bytes are too few to tell gzip from numbers.
    if (!IsCompressed(head) || (head[0] == '\x1F' && !absl::StartsWith(head, "\x1F\x8B\x08"))) return absl::OkStatus();
    return Unimplemented(
        "it starts as a gzip, zstd, xz or bzip2 file does; unpack it, or if that is chance set skip_bytes = 0");
  }

 private:
  absl::StatusOr<ArrayIndex> IndexArray(const ByteSource& source, const FormatOptions& options) const override {
    return IndexRaw(source, options);
  }
};

}  // namespace

const Format& NpyFormat() {
  static const Npy format;
  return format;
}

const Format& RawFormat() {
  static const Raw format;
  return format;
}

}  // namespace shardfeed::server
