// Stored values as numbers and text.
#ifndef SHARDFEED_SERVER_FORMAT_NUMBERS_H_
#define SHARDFEED_SERVER_FORMAT_NUMBERS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/format/type.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

inline bool IsInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUint64; }
inline bool IsWhole(DType dtype) { return dtype == DType::kBool || IsInteger(dtype); }
inline bool IsComplex(DType dtype) { return dtype == DType::kComplex64 || dtype == DType::kComplex128; }
inline bool IsReal(DType dtype) { return dtype <= DType::kFloat64; }
inline bool IsBlob(DType dtype) { return DTypeSize(dtype) == 0; }

// Turns big-endian numbers little-endian.
void SwapBytes(DType dtype, std::span<std::byte> numbers);

// Copies a member's numbers at `offsets` out of each element, and makes them little-endian.
void ExtractNumbers(const Member& member, std::span<const uint64_t> offsets, std::span<const std::byte> elements,
                    uint64_t element_size, std::byte* out);

// A string or blob without its padding.
absl::string_view TrimBlob(ValueKind kind, absl::string_view stored);

// A kUtf32 value as UTF-8, without its padding. Nothing if it is not Unicode.
std::optional<std::string> FromUtf32(absl::string_view stored, bool big_endian);

// Converts as numpy does, except that a value out of range, or NaN to an integer, is an error that gives the value.
// Neither type is a blob, and if `from` is complex so is `to`.
absl::Status CastNumbers(DType from, const std::byte* in, size_t count, DType to, std::byte* out);

// For each pair, adds in[first] to out[second]; for booleans as a logical or.
void AddAt(DType dtype, const std::byte* in, std::span<const std::pair<uint64_t, uint64_t>> moves, std::byte* out);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_NUMBERS_H_
