#include "server/format/zarr/steps.h"

#include <bzlib.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lzma.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <map>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"
#include "server/format/options.h"
#include "server/format/tiles.h"
#include "server/format/zarr/data_type.h"

namespace shardfeed::server {
namespace {

using Room = std::span<std::byte>;
using Filled = std::optional<size_t>;

uint32_t Word(StoredBytes in) {
  uint32_t word = 0;
  std::memcpy(&word, in.data(), std::min(in.size(), sizeof(word)));
  return word;
}

Filled CopyWhole(StoredBytes in, Room out) {
  if (in.size() > out.size()) return std::nullopt;
  std::ranges::copy(in, out.begin());
  return in.size();
}

Filled DecodeGzipFile(FilterParameters /*parameters*/, StoredBytes in, Room out) {
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  size_t size = 0;
  return libdeflate_gzip_decompress(decompressor.get(), in.data(), in.size(), out.data(), out.size(), &size) ==
                 LIBDEFLATE_SUCCESS
             ? Filled(size)
             : std::nullopt;
}

// Its size, and one block.
Filled DecodeLz4Block(FilterParameters /*parameters*/, StoredBytes in, Room out) {
  if (in.size() < 4 || Word(in) > out.size() || std::max<size_t>(in.size(), Word(in)) > INT_MAX) return std::nullopt;
  const auto size = static_cast<int>(Word(in));
  return LZ4_decompress_safe(reinterpret_cast<const char*>(&in[4]), reinterpret_cast<char*>(out.data()),
                             static_cast<int>(in.size() - 4), size) == size
             ? Filled(size)
             : std::nullopt;
}

Filled DecodeBzip2(FilterParameters /*parameters*/, StoredBytes in, Room out) {
  auto size = static_cast<uint32_t>(std::min<size_t>(out.size(), UINT32_MAX));
  char* const source = const_cast<char*>(reinterpret_cast<const char*>(in.data()));
  return BZ2_bzBuffToBuffDecompress(reinterpret_cast<char*>(out.data()), &size, source, in.size(), 0, 0) == BZ_OK
             ? Filled(size)
             : std::nullopt;
}

Filled DecodeXz(FilterParameters /*parameters*/, StoredBytes in, Room out) {
  uint64_t memory = 128 << 20;
  size_t taken = 0;
  size_t size = 0;
  return lzma_stream_buffer_decode(&memory, 0, nullptr, reinterpret_cast<const uint8_t*>(in.data()), &taken, in.size(),
                                   reinterpret_cast<uint8_t*>(out.data()), &size, out.size()) == LZMA_OK
             ? Filled(size)
             : std::nullopt;
}

uint32_t Crc32c(StoredBytes bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t i = 0; i < table.size(); ++i) {
      table[i] = i;
      for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0x82F63B78;
    }
    return table;
  }();
  uint32_t crc = UINT32_MAX;
  for (const std::byte byte : bytes) crc = kTable[static_cast<uint8_t>(crc ^ static_cast<uint8_t>(byte))] ^ crc >> 8;
  return ~crc;
}

CodecStep ChecksumStep(const std::string& name, const Json& settings) {
  const std::string location = settings["location"].Text();
  const bool is_first = location.empty() ? name == "crc32" || name == "adler32" : location == "start";
  return {.undo = [name, is_first](StoredBytes in, Room out, Arena&) -> Filled {
    if (in.size() < 4) return std::nullopt;
    const StoredBytes data = in.subspan(is_first ? 4 : 0, in.size() - 4);
    const uint32_t stored = Word(is_first ? in : in.last(4));
    const bool is_sound = name == "fletcher32" ? HasValidFletcher32(in)
                          : name == "crc32c"   ? stored == Crc32c(data)
                          : name == "crc32"    ? stored == libdeflate_crc32(0, data.data(), data.size())
                                               : stored == libdeflate_adler32(1, data.data(), data.size());
    return is_sound ? CopyWhole(data, out) : std::nullopt;
  }};
}

// Integers wrap around, so their sign does not matter.
template <typename T>
void Accumulate(Room numbers) {
  T sum = 0;
  for (size_t at = 0; at < numbers.size(); at += sizeof(T)) {
    T next = 0;
    std::memcpy(&next, &numbers[at], sizeof(T));
    sum = at == 0 ? next : static_cast<T>(sum + next);
    std::memcpy(&numbers[at], &sum, sizeof(T));
  }
}

// As numpy sums them: integers wrap round, and floats are added in the wider of the two types.
Filled SumDifferences(DType from, StoredBytes in, DType to, Room out) {
  const size_t count = in.size() / DTypeSize(from);
  const bool is_whole = IsWhole(from) && IsWhole(to);
  const bool is_single = to == DType::kFloat32 && (from == to || DTypeSize(from) <= 2);
  const DType wide = is_single ? to : !is_whole ? DType::kFloat64 : from == DType::kUint64 ? from : DType::kInt64;
  const Buffer sums(count * DTypeSize(wide));
  if (!CastNumbers(from, in.data(), count, wide, sums.data()).ok()) return std::nullopt;
  (is_whole ? Accumulate<uint64_t> : is_single ? Accumulate<float> : Accumulate<double>)(sums.span());
  if (!is_whole && !CastNumbers(wide, sums.data(), count, to, out.data()).ok()) return std::nullopt;
  if (is_whole) RunCopy({0, 0, DTypeSize(to), count, DTypeSize(wide), DTypeSize(to)}, sums.data(), out.data());
  return out.size();
}

// A filter that stores numbers of one type for those of another.
absl::StatusOr<CodecStep> NumberStep(const std::string& name, const Json& settings, std::optional<uint64_t>& size) {
  const Json decoded = settings[name == "astype" ? "decode_dtype" : "dtype"];
  const Json encoded = settings[name == "astype" ? "encode_dtype" : "astype"];
  const absl::StatusOr<StoredType> to = ParseStoredType(decoded.Text());
  const absl::StatusOr<StoredType> from = encoded.exists() ? ParseStoredType(encoded.Text()) : to;
  const double scale = settings["scale"].As<double>().value_or(1);
  const double offset = settings["offset"].As<double>().value_or(0);
  const bool sums = name == "delta";
  const bool scales = name == "fixedscaleoffset";
  if (!size || !to.ok() || !from.ok() || to->big_endian || from->big_endian || !IsReal(to->dtype) ||
      !IsReal(from->dtype) || (sums && to->dtype == DType::kFloat16) ||
      (scales && !IsInteger(from->dtype) && from->dtype != DType::kFloat64)) {
    return NotSupported(absl::StrCat("the filter ", Quoted(name), " on these types"));
  }
  const uint64_t count = *size / DTypeSize(to->dtype);
  size = count * DTypeSize(from->dtype);
  return CodecStep{.undo = [=, from = from->dtype, to = to->dtype](StoredBytes in, Room out, Arena&) -> Filled {
    if (in.size() != count * DTypeSize(from) || out.size() != count * DTypeSize(to)) return std::nullopt;
    if (sums) return SumDifferences(from, in, to, out);
    std::vector<double> reals(scales ? count : 0);
    auto* const bytes = reinterpret_cast<std::byte*>(reals.data());
    if (scales && !CastNumbers(from, in.data(), count, DType::kFloat64, bytes).ok()) return std::nullopt;
    for (double& real : reals) real = real / scale + offset;
    if (!CastNumbers(scales ? DType::kFloat64 : from, scales ? bytes : in.data(), count, to, out.data()).ok()) {
      return std::nullopt;
    }
    return out.size();
  }};
}

// The first byte counts the bits of padding.
Filled UnpackBits(StoredBytes in, Room out, Arena& /*arena*/) {
  if (in.size() != 1 + DivideRoundingUp(out.size(), 8)) return std::nullopt;
  for (size_t i = 0; i < out.size(); ++i) out[i] = in[1 + i / 8] >> (7 - i % 8) & std::byte{1};
  return out.size();
}

absl::StatusOr<CodecStep> UnnamedStep(const std::string& name, const Json& settings, std::optional<uint64_t>& size) {
  const std::map<std::string, Codec> compressors = {
      {"blosc", DecodeBlosc},  {"zstd", DecodeZstd}, {"zlib", DecodeGzip}, {"gzip", DecodeGzipFile},
      {"lz4", DecodeLz4Block}, {"bz2", DecodeBzip2}, {"lzma", DecodeXz}};
  if (name == "lzma" && settings["format"].Count().value_or(1) != 1) {
    return NotSupported("lzma in another format than xz");
  }
  if (const auto found = compressors.find(name); found != compressors.end()) {
    size.reset();
    return CodecStep{.undo = [codec = found->second](StoredBytes in, Room out, Arena&) { return codec({}, in, out); }};
  }
  if (name == "crc32c" || name == "crc32" || name == "adler32" || name == "fletcher32") {
    if (size) *size += 4;
    return ChecksumStep(name, settings);
  }
  if (name == "shuffle") {
    const auto width = static_cast<uint32_t>(std::max<uint64_t>(1, settings["elementsize"].Count().value_or(4)));
    return CodecStep{.undo = [width](StoredBytes in, Room out, Arena&) { return Unshuffle({&width, 1}, in, out); }};
  }
  if (name == "bitround") return CodecStep{.undo = [](StoredBytes in, Room out, Arena&) { return CopyWhole(in, out); }};
  if (name == "packbits" && size) {
    size = 1 + DivideRoundingUp(*size, 8);
    return CodecStep{.undo = UnpackBits};
  }
  if (name == "delta" || name == "fixedscaleoffset" || name == "quantize" || name == "astype") {
    return NumberStep(name, settings, size);
  }
  return NotSupported("the codec " + Quoted(name));
}

}  // namespace

absl::StatusOr<CodecStep> NamedStep(const std::string& name, const Json& settings, std::optional<uint64_t>& size) {
  const std::optional<uint64_t> given = size;
  SF_ASSIGN_OR_RETURN(CodecStep step, UnnamedStep(name, settings, size));
  return CodecStep{name, given, std::move(step.undo)};
}

CodecStep SwapStep(size_t width, uint64_t size) {
  return {"big-endian", size, [width](StoredBytes in, Room out, Arena&) {
            const Filled filled = in.size() % width == 0 ? CopyWhole(in, out) : std::nullopt;
            if (filled) {
              SwapBytes(width == 2 ? DType::kUint16 : width == 4 ? DType::kUint32 : DType::kUint64, out.first(*filled));
            }
            return filled;
          }};
}

// The count, and then each value after its length.
CodecStep VariableStep(uint64_t count) {
  return {"variable-length", count * kViewSize, [count](StoredBytes in, Room out, Arena& arena) -> Filled {
            if (in.size() < 4 || Word(in) != count) return std::nullopt;
            in = in.subspan(4);
            for (uint64_t i = 0; i < count; ++i) {
              if (in.size() < 4 || in.size() - 4 < Word(in)) return std::nullopt;
              PutView(arena.Copy({reinterpret_cast<const char*>(in.data()) + 4, Word(in)}), &out[i * kViewSize]);
              in = in.subspan(4 + Word(in));
            }
            return out.size();
          }};
}

}  // namespace shardfeed::server
