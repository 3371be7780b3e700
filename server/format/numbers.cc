#include "server/format/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/format/tiles.h"
#include "server/format/wide_vectors.h"
#include "server/storage/decoding.h"

namespace shardfeed::server {
namespace {

// Not bool, for which a stored 2 would be undefined.
struct Boolean {
  uint8_t byte;
};

template <typename T>
constexpr bool kIsComplex = requires(T value) {
  value.imag();
};

template <typename Visit>
void WithType(DType dtype, Visit visit) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visit(Boolean{});
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUint8: return visit(uint8_t{});
    case DType::kUint16: return visit(uint16_t{});
    case DType::kUint32: return visit(uint32_t{});
    case DType::kUint64: return visit(uint64_t{});
    case DType::kFloat16: return visit(Float16{});
    case DType::kBFloat16: return visit(BFloat16{});
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
    case DType::kComplex64: return visit(std::complex<float>{});
    case DType::kComplex128: return visit(std::complex<double>{});
    default: return;
  }
  // clang-format on
}

float FromHalf(Float16 half) {
  const uint32_t magnitude = (half.bits & 0x7FFFU) << 13;
  // Multiplying moves the exponent's bias, and normalises subnormal numbers too.
  const float value = magnitude >= 0x0F800000 ? std::bit_cast<float>(magnitude | 0x7F800000)
                                              : std::bit_cast<float>(magnitude) * 0x1p112F;
  return (half.bits & 0x8000) != 0 ? -value : value;
}

Float16 ToHalf(double value) {
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::abs(value);
  if (!(magnitude < 65520)) return {static_cast<uint16_t>(sign | (std::isnan(value) ? 0x7E00 : 0x7C00))};
  // Adding a power of two whose last place is the half's rounds to nearest even, and leaves the mantissa in the low
  // bits. A carry out of it raises the exponent, as it should.
  const uint64_t exponent = std::max<uint64_t>(std::bit_cast<uint64_t>(magnitude) >> 52, 1023 - 14);
  const double sum = magnitude + std::bit_cast<double>((exponent + 42) << 52);
  const uint64_t bits = ((exponent - (1023 - 14)) << 10) + (std::bit_cast<uint64_t>(sum) & 0xFFF);
  return {static_cast<uint16_t>(sign | bits)};
}

// To nearest even, as PyTorch rounds.
BFloat16 ToBFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return {static_cast<uint16_t>(std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}

// A value that C++ can compute with.
template <typename T>
auto Load(const std::byte* bytes, size_t i) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes + i * sizeof(T), sizeof(T));
  if constexpr (std::is_same_v<T, Boolean>) {
    return static_cast<uint8_t>(value.byte != 0);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return FromHalf(value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return std::bit_cast<float>(uint32_t{value.bits} << 16);
  } else {
    return value;
  }
}

// Sets `fits` to false if the value does not.
template <typename To, typename From>
To Convert(From value, bool& fits) {
  if constexpr (kIsComplex<To>) {
    using Part = typename To::value_type;
    if constexpr (kIsComplex<From>) {
      return {Convert<Part>(value.real(), fits), Convert<Part>(value.imag(), fits)};
    } else {
      return {Convert<Part>(value, fits), 0};
    }
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<To, Float16>) {
    const Float16 half = ToHalf(static_cast<double>(value));
    fits &= (half.bits & 0x7FFF) != 0x7C00 || std::isinf(static_cast<double>(value));
    return half;
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    const BFloat16 half = ToBFloat16(static_cast<float>(value));
    fits &= (half.bits & 0x7FFF) != 0x7F80 || std::isinf(static_cast<double>(value));
    return half;
  } else if constexpr (std::is_floating_point_v<To>) {
    const To result = static_cast<To>(value);
    if constexpr (std::is_floating_point_v<From> && sizeof(From) > sizeof(To)) {
      fits &= std::isinf(result) == std::isinf(value);
    }
    return result;
  } else if constexpr (std::is_floating_point_v<From>) {
    constexpr double kPastLargest = 2.0 * static_cast<double>(To{1} << (std::numeric_limits<To>::digits - 1));
    const double whole = std::trunc(value);
    const bool in_range = whole >= static_cast<double>(std::numeric_limits<To>::min()) && whole < kPastLargest;
    fits &= in_range;
    return in_range ? static_cast<To>(whole) : 0;
  } else {
    fits &= std::in_range<To>(value);
    return static_cast<To>(value);
  }
}

template <typename To, typename From>
bool CastAll(const std::byte* __restrict in, size_t count, std::byte* __restrict out) {
  unsigned misfits = 0;  // The compiler vectorises no loop that gathers a bool.
  if constexpr (kIsComplex<To> || !kIsComplex<From>) {
    for (size_t i = 0; i < count; ++i) {
      bool fits = true;
      const To value = Convert<To>(Load<From>(in, i), fits);
      misfits |= static_cast<unsigned>(!fits);
      std::memcpy(out + i * sizeof(To), &value, sizeof(To));
    }
  }
  return misfits == 0;
}

bool TryCast(DType from, const std::byte* in, size_t count, DType to, std::byte* out) {
  bool fits = true;
  WithType(from, [&]<typename From>(From) {
    WithType(to, [&]<typename To>(To) {
      const auto loop = [=] { return CastAll<To, From>(in, count, out); };
      // Only for what models take, since each pair is compiled twice.
      if constexpr (std::is_same_v<To, float> || std::is_same_v<To, int64_t>) {
        fits = WithWideVectors(loop);
      } else {
        fits = loop();
      }
    });
  });
  return fits;
}

uint16_t Swapped(uint16_t word) { return __builtin_bswap16(word); }
uint32_t Swapped(uint32_t word) { return __builtin_bswap32(word); }
uint64_t Swapped(uint64_t word) { return __builtin_bswap64(word); }

template <typename Word>
void SwapWords(std::span<std::byte> bytes) {
  WithWideVectors([words = bytes.data(), count = bytes.size() / sizeof(Word)] {
    for (size_t i = 0; i < count; ++i) {
      const Word word = Swapped(Load<Word>(words, i));
      std::memcpy(words + i * sizeof(Word), &word, sizeof(Word));
    }
  });
}

}  // namespace

void SwapBytes(DType dtype, std::span<std::byte> numbers) {
  const size_t width = DTypeSize(dtype) / (IsComplex(dtype) ? 2 : 1);
  if (width == 2) SwapWords<uint16_t>(numbers);
  if (width == 4) SwapWords<uint32_t>(numbers);
  if (width == 8) SwapWords<uint64_t>(numbers);
}

void ExtractNumbers(const Member& member, std::span<const uint64_t> offsets, std::span<const std::byte> elements,
                    uint64_t element_size, std::byte* out) {
  const uint64_t count = elements.size() / element_size;
  const uint64_t stride = offsets.size() * member.size;
  if (count == 0) return;
  for (size_t first = 0, end = 1; first < offsets.size(); first = end++) {
    while (end < offsets.size() && offsets[end] == offsets[end - 1] + member.size) ++end;
    StridedCopy copy{offsets[first], first * member.size, (end - first) * member.size, count, element_size, stride};
    if (copy.size == element_size && stride == element_size) copy.size *= std::exchange(copy.count, 1);
    RunCopy(copy, elements.data(), out);
  }
  if (member.big_endian) SwapBytes(member.dtype, {out, count * stride});
}

absl::string_view TrimBlob(ValueKind kind, absl::string_view stored) {
  if (kind == ValueKind::kStringToNull || kind == ValueKind::kVariableString) {
    return stored.substr(0, stored.find('\0'));
  }
  if (kind == ValueKind::kStringSpacePadded) stored = stored.substr(0, stored.find_last_not_of(' ') + 1);
  if (kind == ValueKind::kStringSpacePadded || kind == ValueKind::kStringNullPadded) {
    stored = stored.substr(0, stored.find_last_not_of('\0') + 1);
  }
  return stored;
}

std::optional<std::string> FromUtf32(absl::string_view stored, bool big_endian) {
  std::string text;
  for (size_t at = 0; at + 4 <= stored.size(); at += 4) {
    uint32_t code = 0;
    std::memcpy(&code, &stored[at], 4);
    if (big_endian) code = __builtin_bswap32(code);
    if (code > 0x10FFFF || code >> 11 == 0x1B) return std::nullopt;
    AppendUtf8(code, text);
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

absl::Status CastNumbers(DType from, const std::byte* in, size_t count, DType to, std::byte* out) {
  if (TryCast(from, in, count, to, out)) return absl::OkStatus();
  while (TryCast(from, in, 1, to, out)) in += DTypeSize(from);
  std::string text;
  WithType(from, [&]<typename T>(T) {
    const auto value = Load<T>(in, 0);
    if constexpr (kIsComplex<T>) {
      text = absl::StrFormat("%g%+gj", value.real(), value.imag());
    } else {
      text = absl::StrCat(+value);
    }
  });
  return absl::OutOfRangeError(absl::StrCat(text, " does not fit in ", DTypeName(to)));
}

void AddAt(DType dtype, const std::byte* in, std::span<const std::pair<uint64_t, uint64_t>> moves, std::byte* out) {
  WithType(dtype, [&]<typename T>(T) {
    for (const auto& [from, to] : moves) {
      T sum;
      if constexpr (std::is_integral_v<T>) {
        __builtin_add_overflow(Load<T>(out, to), Load<T>(in, from), &sum);
      } else {
        bool ignored = true;
        sum = Convert<T>(Load<T>(out, to) + Load<T>(in, from), ignored);
      }
      std::memcpy(out + to * sizeof(T), &sum, sizeof(T));
    }
  });
}

}  // namespace shardfeed::server
