#include "server/format/array/codecs.h"

#include <blosc.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>

extern "C" {
#include <lzf.h>
#include <szlib.h>
}

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>

#include "server/format/wide_vectors.h"

namespace shardfeed::server {
namespace {

// Removes a big-endian number from the front of `in`.
std::optional<uint64_t> TakeBigEndian(StoredBytes& in, size_t width) {
  if (in.size() < width) return std::nullopt;
  uint64_t value = 0;
  for (const std::byte byte : in.first(width)) value = value << 8 | static_cast<uint8_t>(byte);
  in = in.subspan(width);
  return value;
}

uint32_t LittleEndian32(StoredBytes in) {
  uint32_t value = 0;
  std::memcpy(&value, in.data(), sizeof(value));
  return value;
}

// With the width known, the compiler turns this into vector interleaves.
template <size_t kWidth>
void InterleaveLoop(const std::byte* __restrict in, size_t count, std::byte* __restrict out) {
  for (size_t i = 0; i < count; ++i) {
    for (size_t byte = 0; byte < kWidth; ++byte) out[i * kWidth + byte] = in[byte * count + i];
  }
}

template <size_t kWidth>
void Interleave(const std::byte* in, size_t count, std::byte* out) {
  WithWideVectors([=] { InterleaveLoop<kWidth>(in, count, out); });
}

}  // namespace

std::optional<size_t> DecodeGzip(FilterParameters, StoredBytes in, std::span<std::byte> out) {
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  size_t used = 0;
  size_t size = 0;
  const libdeflate_result result =
      libdeflate_zlib_decompress_ex(decompressor.get(), in.data(), in.size(), out.data(), out.size(), &used, &size);
  return result == LIBDEFLATE_SUCCESS ? std::optional(size) : std::nullopt;
}

std::optional<size_t> DecodeSzip(FilterParameters parameters, StoredBytes in, std::span<std::byte> out) {
  if (parameters.size() < 4 || in.size() < 4 || LittleEndian32(in) > out.size()) return std::nullopt;
  const uint32_t block = parameters[1];
  const uint32_t bits = parameters[2];
  const uint32_t scanline = parameters[3];
  const size_t declared = LittleEndian32(in);
  // libaec divides by these and allocates by them without checking.
  const bool sane = block >= 2 && block <= SZ_MAX_PIXELS_PER_BLOCK && block % 2 == 0 && scanline >= 1 &&
                    scanline <= SZ_MAX_PIXELS_PER_SCANLINE && bits >= 1 && (bits <= 32 || bits == 64);
  if (!sane) return std::nullopt;
  SZ_com_t settings{static_cast<int>(parameters[0]), static_cast<int>(bits), static_cast<int>(block),
                    static_cast<int>(scanline)};
  size_t size = declared;
  const int result = SZ_BufftoBuffDecompress(out.data(), &size, in.data() + 4, in.size() - 4, &settings);
  return result == SZ_OK && size == declared ? std::optional(size) : std::nullopt;
}

std::optional<size_t> DecodeLzf(FilterParameters, StoredBytes in, std::span<std::byte> out) {
  if (in.empty() || in.size() > UINT_MAX) return std::nullopt;
  const size_t size = lzf_decompress(in.data(), in.size(), out.data(), std::min<size_t>(out.size(), UINT_MAX));
  return size > 0 ? std::optional(size) : std::nullopt;
}

std::optional<size_t> DecodeBlosc(FilterParameters, StoredBytes in, std::span<std::byte> out) {
  size_t declared = 0;
  if (in.size() < BLOSC_MIN_HEADER_LENGTH) return std::nullopt;
  // Some writers store more bytes than the frame's header counts.
  const size_t frame = std::min<size_t>(in.size(), LittleEndian32(in.subspan(12)));
  if (blosc_cbuffer_validate(in.data(), frame, &declared) != 0 || declared > out.size()) return std::nullopt;
  const int size = blosc_decompress_ctx(in.data(), out.data(), declared, 1);
  return size > 0 ? std::optional<size_t>(size) : std::nullopt;
}

// The total size and the block size, then each block's stored size and bytes. A block that did not shrink is raw.
std::optional<size_t> DecodeLz4(FilterParameters, StoredBytes in, std::span<std::byte> out) {
  const std::optional<uint64_t> total = TakeBigEndian(in, 8);
  const std::optional<uint64_t> block = TakeBigEndian(in, 4);
  if (!total || !block || *total > out.size() || *block == 0) return std::nullopt;
  for (size_t done = 0; done < *total;) {
    const size_t size = std::min(*block, *total - done);
    const std::optional<uint64_t> stored = TakeBigEndian(in, 4);
    if (!stored || *stored > in.size() || std::max(*stored, size) > INT_MAX) return std::nullopt;
    if (*stored == size) {
      std::memcpy(&out[done], in.data(), size);
    } else if (LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()), reinterpret_cast<char*>(&out[done]),
                                   static_cast<int>(*stored), static_cast<int>(size)) != static_cast<int>(size)) {
      return std::nullopt;
    }
    in = in.subspan(*stored);
    done += size;
  }
  return total;
}

std::optional<size_t> DecodeZstd(FilterParameters, StoredBytes in, std::span<std::byte> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  const size_t size = ZSTD_decompressDCtx(context.get(), out.data(), out.size(), in.data(), in.size());
  return ZSTD_isError(size) == 0 ? std::optional(size) : std::nullopt;
}

std::optional<size_t> Unshuffle(FilterParameters parameters, StoredBytes in, std::span<std::byte> out) {
  if (parameters.empty() || parameters[0] == 0 || in.empty() || in.size() > out.size()) return std::nullopt;
  const size_t width = parameters[0];
  const size_t count = in.size() / width;
  if (width == 1) {
    Interleave<1>(in.data(), count, out.data());
  } else if (width == 2) {
    Interleave<2>(in.data(), count, out.data());
  } else if (width == 4) {
    Interleave<4>(in.data(), count, out.data());
  } else if (width == 8) {
    Interleave<8>(in.data(), count, out.data());
  } else {
    for (size_t i = 0; i < count; ++i) {
      for (size_t byte = 0; byte < width; ++byte) out[i * width + byte] = in[byte * count + i];
    }
  }
  std::memcpy(out.data() + count * width, in.data() + count * width, in.size() % width);
  return in.size();
}

bool HasValidFletcher32(StoredBytes in) {
  if (in.size() < 4) return false;
  const StoredBytes data = in.first(in.size() - 4);
  // Ones' complement sums of big-endian words: 65,535 stands for zero unless every word is zero.
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  constexpr size_t kBytesBeforeOverflow = 1 << 20;
  uint64_t low = 0;
  uint64_t high = 0;
  for (size_t at = 0; at < data.size();) {
    const size_t end = std::min(data.size(), at + kBytesBeforeOverflow);
    for (; at < end; at += 2) {
      low += static_cast<uint64_t>(data[at]) << 8 | (at + 1 < end ? static_cast<uint64_t>(data[at + 1]) : 0);
      high += low;
    }
    low = fold(low);
    high = fold(high);
  }
  const auto sum = static_cast<uint32_t>(high << 16 | low);
  const uint32_t swapped = (sum & 0x00FF00FF) << 8 | (sum >> 8 & 0x00FF00FF);  // As libhdf5 wrote it before 1.6.3.
  const uint32_t stored = LittleEndian32(in.last(4));
  return stored == sum || stored == swapped;
}

}  // namespace shardfeed::server
