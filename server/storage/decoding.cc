#include "server/storage/decoding.h"

#include <zlib.h>
#include <zstd.h>

#include <array>
#include <memory>
#include <optional>

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

using Output = absl::FunctionRef<absl::Status(absl::string_view)>;

constexpr size_t kPiece = 256 << 10;

bool IsGzip(absl::string_view head) { return absl::StartsWith(head, "\x1F\x8B"); }

// The second form is a skippable frame, with which pzstd starts.
bool IsZstd(absl::string_view head) {
  return absl::StartsWith(head, "\x28\xB5\x2F\xFD") ||
         (head.size() >= 4 && (head[0] & 0xF0) == 0x50 && head.substr(1, 3) == "\x2A\x4D\x18");
}

absl::Status Damaged(const ByteSource& source, absl::string_view codec, absl::string_view cause) {
  return DataLoss(Printable(source.name()), ": its ", codec, " stream is damaged (", cause,
                  "); restore the file from a good copy");
}

absl::Status Gunzip(const ByteSource& source, Output output) {
  constexpr int kGzipOnly = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kGzipOnly) != Z_OK) return ResourceExhausted("zlib has no memory; free some");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> cleanup(&stream, inflateEnd);
  std::string piece(kPiece, '\0');
  bool is_between_members = false;
  SF_RETURN_IF_ERROR(ReadThrough(source, [&](uint64_t, absl::string_view bytes) {
    for (bool has_more = false; !bytes.empty() || has_more;) {
      if (is_between_members) bytes.remove_prefix(std::min(bytes.size(), bytes.find_first_not_of('\0')));
      if (is_between_members && bytes.empty()) break;
      stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
      stream.avail_in = bytes.size();
      stream.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream.avail_out = piece.size();
      const int result = inflate(&stream, Z_NO_FLUSH);
      if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) {
        return Damaged(source, "gzip", stream.msg == nullptr ? "zlib refuses it" : stream.msg);
      }
      bytes.remove_prefix(bytes.size() - stream.avail_in);
      has_more = stream.avail_out == 0;
      SF_RETURN_IF_ERROR(output({piece.data(), piece.size() - stream.avail_out}));
      is_between_members = result == Z_STREAM_END;
      if (is_between_members) inflateReset(&stream);
    }
    return absl::OkStatus();
  }));
  return is_between_members ? absl::OkStatus() : Damaged(source, "gzip", "it is cut short");
}

absl::Status Unzstd(const ByteSource& source, Output output) {
  constexpr int kLargestWindowLog = 31;  // As `zstd --long=31` writes.
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
  std::string piece(kPiece, '\0');
  size_t expected = 0;  // 0 between frames.
  SF_RETURN_IF_ERROR(ReadThrough(source, [&](uint64_t, absl::string_view bytes) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (bool has_more = false; in.pos < in.size || has_more;) {
      ZSTD_outBuffer out{piece.data(), piece.size(), 0};
      expected = ZSTD_decompressStream(context.get(), &out, &in);
      if (ZSTD_isError(expected) != 0) return Damaged(source, "zstd", ZSTD_getErrorName(expected));
      has_more = out.pos == out.size && expected != 0;
      SF_RETURN_IF_ERROR(output({piece.data(), out.pos}));
    }
    return absl::OkStatus();
  }));
  return expected == 0 ? absl::OkStatus() : Damaged(source, "zstd", "it is cut short");
}

enum class Units : uint8_t { kUtf8, kLittleUtf16, kBigUtf16, kWindows1252 };

// With no mark, a zero beside each of the first two letters gives UTF-16 away.
Units UnitsOf(absl::string_view head, TextEncoding encoding) {
  const auto zeros_at = [head](size_t first) {
    return head.size() >= 4 && head[first] == 0 && head[first + 2] == 0 && head[1 - first] != 0 && head[3 - first] != 0;
  };
  if (absl::StartsWith(head, "\xFF\xFE") || zeros_at(1)) return Units::kLittleUtf16;
  if (absl::StartsWith(head, "\xFE\xFF") || zeros_at(0)) return Units::kBigUtf16;
  return encoding == TextEncoding::kWindows1252 && !absl::StartsWith(head, kByteOrderMark) ? Units::kWindows1252
                                                                                           : Units::kUtf8;
}

// Not iconv, whose tables are modules of the host's C library, which the wheel does not use.
class Transcoder {
 public:
  Transcoder(const ByteSource& source, TextEncoding encoding, ByteSink sink)
      : source_(source), encoding_(encoding), sink_(sink) {}

  absl::Status Add(absl::string_view bytes) {
    if (units_ == Units::kUtf8) return Emit(bytes);
    held_.append(bytes.data(), bytes.size());
    return units_ || held_.size() >= 4 ? Convert() : absl::OkStatus();
  }

  absl::Status Finish() {
    SF_RETURN_IF_ERROR(Convert());
    return held_.empty() ? absl::OkStatus() : BadUtf16();
  }

 private:
  absl::Status Emit(absl::string_view text) {
    return text.empty() ? absl::OkStatus() : sink_(std::exchange(offset_, offset_ + text.size()), text);
  }

  absl::Status BadUtf16() const {
    return DataLoss(Printable(source_.name()), ": it starts as UTF-16 but is not valid as such; save it as UTF-8");
  }

  uint32_t UnitAt(size_t at) const {
    const size_t high = units_ == Units::kBigUtf16 ? 0 : 1;
    return static_cast<uint8_t>(held_[at + high]) << 8 | static_cast<uint8_t>(held_[at + 1 - high]);
  }

  absl::Status Convert() {
    // Where Windows-1252 differs from Latin-1.
    constexpr std::array<uint16_t, 32> kFrom0x80 = {0x20AC, 0x81,   0x201A, 0x192,  0x201E, 0x2026, 0x2020, 0x2021,
                                                    0x2C6,  0x2030, 0x160,  0x2039, 0x152,  0x8D,   0x17D,  0x8F,
                                                    0x90,   0x2018, 0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
                                                    0x2DC,  0x2122, 0x161,  0x203A, 0x153,  0x9D,   0x17E,  0x178};
    if (!units_) units_ = UnitsOf(held_, encoding_);
    if (units_ == Units::kUtf8) return Emit(std::exchange(held_, {}));
    std::string text;
    size_t at = 0;
    for (; units_ == Units::kWindows1252 && at < held_.size(); ++at) {
      const auto byte = static_cast<uint8_t>(held_[at]);
      AppendUtf8(byte >> 5 == 4 ? kFrom0x80[byte - 0x80] : byte, text);
    }
    for (; at + 2 <= held_.size(); at += 2) {
      uint32_t code = UnitAt(at);
      if (code >> 11 == 0x1B) {  // A surrogate.
        if (at + 4 > held_.size()) break;
        at += 2;
        if (code >> 10 != 0x36 || UnitAt(at) >> 10 != 0x37) return BadUtf16();
        code = 0x10000 + ((code & 0x3FF) << 10 | (UnitAt(at) & 0x3FF));
      }
      AppendUtf8(code, text);
    }
    held_.erase(0, at);
    return Emit(text);
  }

  const ByteSource& source_;
  const TextEncoding encoding_;
  const ByteSink sink_;
  std::optional<Units> units_;
  std::string held_;
  uint64_t offset_ = 0;
};

}  // namespace

absl::StatusOr<std::string> WhyDecoded(const ByteSource& source, TextEncoding encoding) {
  SF_ASSIGN_OR_RETURN(const std::string head, source.ReadHead(4));
  if (IsGzip(head) || IsZstd(head)) return "it is compressed";
  return UnitsOf(head, encoding) == Units::kUtf8 ? "" : "it is not in UTF-8";
}

absl::Status ReadAsUtf8(const ByteSource& source, TextEncoding encoding, ByteSink sink) {
  SF_ASSIGN_OR_RETURN(const std::string head, source.ReadHead(4));
  Transcoder transcoder(source, encoding, sink);
  const auto add = [&](absl::string_view bytes) { return transcoder.Add(bytes); };
  SF_RETURN_IF_ERROR(IsGzip(head) ? Gunzip(source, add)
                     : IsZstd(head)
                         ? Unzstd(source, add)
                         : ReadThrough(source, [&](uint64_t, absl::string_view bytes) { return add(bytes); }));
  return transcoder.Finish();
}

void AppendUtf8(uint32_t code, std::string& out) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(more == 0 ? code : 0xFF80U >> more | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

}  // namespace shardfeed::server
