// Each filter's stored form, undone. Input is untrusted. Thread-safe.
#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_CODECS_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_CODECS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace shardfeed::server {

using FilterParameters = std::span<const uint32_t>;
using StoredBytes = std::span<const std::byte>;

// Returns how much of `out` it filled; nothing if `in` is damaged or would overflow `out`.
using Codec = std::optional<size_t> (*)(FilterParameters parameters, StoredBytes in, std::span<std::byte> out);

std::optional<size_t> DecodeGzip(FilterParameters parameters, StoredBytes in, std::span<std::byte> out);
std::optional<size_t> DecodeSzip(FilterParameters parameters, StoredBytes in, std::span<std::byte> out);
std::optional<size_t> DecodeLzf(FilterParameters parameters, StoredBytes in, std::span<std::byte> out);
std::optional<size_t> DecodeBlosc(FilterParameters parameters, StoredBytes in, std::span<std::byte> out);
std::optional<size_t> DecodeLz4(FilterParameters parameters, StoredBytes in, std::span<std::byte> out);
std::optional<size_t> DecodeZstd(FilterParameters parameters, StoredBytes in, std::span<std::byte> out);
std::optional<size_t> Unshuffle(FilterParameters parameters, StoredBytes in, std::span<std::byte> out);

// Whether the last four bytes are the checksum of the rest.
bool HasValidFletcher32(StoredBytes in);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_CODECS_H_
