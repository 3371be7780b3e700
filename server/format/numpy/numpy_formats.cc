#include "server/format/numpy/numpy_formats.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/wire.h"
#include "server/format/array/array_shard.h"
#include "server/format/numpy/npy_header.h"
#include "server/storage/decompression.h"

namespace shardfeed::server {
namespace {

constexpr absl::string_view kSoleArray = "data";

absl::StatusOr<ArrayIndex> IndexOf(Shape shape, uint64_t address, Encoding encoding) {
  encoding.storage = Storage::kContiguous;
  // Decoding checks it.
  return DecodeIndex(
      ToWire(ArrayIndex::OfOne(std::string(kSoleArray), std::move(shape), {address}, std::move(encoding))));
}

absl::StatusOr<ArrayIndex> IndexNpy(const ByteSource& source) {
  SF_ASSIGN_OR_RETURN(NpyHeader header, NpyHeader::Read(source.name(), source.size(),
                                                        [&](uint64_t size) { return source.ReadHead(size); }));
  absl::StatusOr<ArrayIndex> index = IndexOf(std::move(header.shape), header.size, std::move(header.encoding));
  return index.ok() ? std::move(index) : About(Printable(source.name()), index.status());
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

  std::string IndexVersion() const override { return "2"; }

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
