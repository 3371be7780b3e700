#include "server/storage/decompression.h"

#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <memory>
#include <string>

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

bool IsXz(absl::string_view head) { return absl::StartsWith(head, "\3757zXZ"); }

// After the level comes the mark of a block, or of an empty stream's end.
bool IsBzip2(absl::string_view head) {
  return head.size() >= kCompressionHead && absl::StartsWith(head, "BZh") &&
         (head.substr(4, 6) == "1AY&SY" || head.substr(4, 6) == "\x17rE8P\x90");
}

absl::Status Unxz(const ByteSource& source, Output output) {
  constexpr uint64_t kLargestDictionary = uint64_t{2} << 30;
  lzma_stream stream{};
  if (lzma_stream_decoder(&stream, kLargestDictionary, LZMA_CONCATENATED) != LZMA_OK) {
    return ResourceExhausted("liblzma has no memory; free some");
  }
  const std::unique_ptr<lzma_stream, decltype(&lzma_end)> cleanup(&stream, lzma_end);
  std::string piece(kPiece, '\0');
  const auto feed = [&](absl::string_view bytes, lzma_action action) {
    stream.next_in = reinterpret_cast<const uint8_t*>(bytes.data());
    stream.avail_in = bytes.size();
    for (lzma_ret result = LZMA_OK; result == LZMA_OK && (stream.avail_in > 0 || action == LZMA_FINISH);) {
      stream.next_out = reinterpret_cast<uint8_t*>(piece.data());
      stream.avail_out = piece.size();
      result = lzma_code(&stream, action);
      if (result != LZMA_OK && result != LZMA_STREAM_END) {
        return Damaged(source, "xz", result == LZMA_BUF_ERROR ? "it is cut short" : "liblzma refuses it");
      }
      SF_RETURN_IF_ERROR(output({piece.data(), piece.size() - stream.avail_out}));
    }
    return absl::OkStatus();
  };
  SF_RETURN_IF_ERROR(ReadThrough(source, [&](uint64_t, absl::string_view bytes) { return feed(bytes, LZMA_RUN); }));
  return feed({}, LZMA_FINISH);
}

absl::Status Bunzip2(const ByteSource& source, Output output) {
  bz_stream stream{};
  std::unique_ptr<bz_stream, decltype(&BZ2_bzDecompressEnd)> open(nullptr, BZ2_bzDecompressEnd);  // Within a stream.
  std::string piece(kPiece, '\0');
  SF_RETURN_IF_ERROR(ReadThrough(source, [&](uint64_t, absl::string_view bytes) {
    for (bool has_more = false; !bytes.empty() || has_more;) {
      if (open == nullptr) {
        if (BZ2_bzDecompressInit(&stream, 0, 0) != BZ_OK) return ResourceExhausted("libbz2 has no memory; free some");
        open.reset(&stream);
      }
      stream.next_in = const_cast<char*>(bytes.data());
      stream.avail_in = bytes.size();
      stream.next_out = piece.data();
      stream.avail_out = piece.size();
      const int result = BZ2_bzDecompress(&stream);
      if (result != BZ_OK && result != BZ_STREAM_END) return Damaged(source, "bzip2", "libbz2 refuses it");
      bytes.remove_prefix(bytes.size() - stream.avail_in);
      has_more = result == BZ_OK && stream.avail_out == 0;
      SF_RETURN_IF_ERROR(output({piece.data(), piece.size() - stream.avail_out}));
      if (result == BZ_STREAM_END) open.reset();
    }
    return absl::OkStatus();
  }));
  return open == nullptr ? absl::OkStatus() : Damaged(source, "bzip2", "it is cut short");
}

}  // namespace

bool IsCompressed(absl::string_view head) { return IsGzip(head) || IsZstd(head) || IsXz(head) || IsBzip2(head); }

absl::Status ReadExpanded(const ByteSource& source, Output output) {
  SF_ASSIGN_OR_RETURN(const std::string head, source.ReadHead(kCompressionHead));
  if (IsGzip(head)) return Gunzip(source, output);
  if (IsZstd(head)) return Unzstd(source, output);
  if (IsXz(head)) return Unxz(source, output);
  if (IsBzip2(head)) return Bunzip2(source, output);
  return ReadThrough(source, [&](uint64_t, absl::string_view bytes) { return output(bytes); });
}

absl::Status ExpandInto(const ByteSource& source, ByteSink sink) {
  uint64_t offset = 0;
  return ReadExpanded(source, [&](absl::string_view bytes) {
    return bytes.empty() ? absl::OkStatus() : sink(std::exchange(offset, offset + bytes.size()), bytes);
  });
}

}  // namespace shardfeed::server
