#include "server/storage/decoding.h"

#include <array>
#include <optional>

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/decompression.h"

namespace shardfeed::server {
namespace {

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
  SF_ASSIGN_OR_RETURN(const std::string head, source.ReadHead(kCompressionHead));
  if (IsCompressed(head)) return "it is compressed";
  return UnitsOf(head, encoding) == Units::kUtf8 ? "" : "it is not in UTF-8";
}

absl::Status ReadAsUtf8(const ByteSource& source, TextEncoding encoding, ByteSink sink) {
  Transcoder transcoder(source, encoding, sink);
  SF_RETURN_IF_ERROR(ReadExpanded(source, [&](absl::string_view bytes) { return transcoder.Add(bytes); }));
  return transcoder.Finish();
}

void AppendUtf8(uint32_t code, std::string& out) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(more == 0 ? code : 0xFF80U >> more | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

}  // namespace shardfeed::server
