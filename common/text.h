// Numbers and names as people write and read them.
#ifndef SHARDFEED_COMMON_TEXT_H_
#define SHARDFEED_COMMON_TEXT_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardfeed {

// Decimal digits only: a sign, a fraction or an overflow is an error.
absl::StatusOr<uint64_t> ParseCount(absl::string_view text);

// "4096", "512M" or "1.5 GiB". K, M, G and T are powers of 1,024, in either case and with or without "B" or "iB".
absl::StatusOr<uint64_t> ParseSize(absl::string_view text);

// "60,000".
std::string FormatCount(uint64_t count);

// "1 file" or "2,048 files".
std::string CountOf(uint64_t count, absl::string_view noun);

// "rank 2" or "ranks 1, 4-7", from rising ranks. A long list is cut short, and counted with the `unlisted`.
std::string FormatRanks(std::span<const uint64_t> ranks, uint64_t unlisted = 0);

// "1.5 GiB": rounded, for reading.
std::string FormatSize(uint64_t bytes);

// "1536M": exact, as a flag or a key takes it.
std::string SizeSetting(uint64_t bytes);

// "[28, 28]".
std::string FormatShape(std::span<const uint64_t> shape);

// Replaces control characters and bytes that are not UTF-8 with escapes, so that a name from a file or a client stays
// plain text on one line.
std::string Printable(absl::string_view text);

// Escapes only what is not UTF-8, which a Protobuf string must be.
std::string ValidUtf8(absl::string_view text);

// Printable, in single quotes.
std::string Quoted(absl::string_view text);

// A string as JSON and TOML write one.
std::string DoubleQuoted(absl::string_view text);

// "'a', 'b' and 'c'". A long list is cut short and counted.
std::string QuotedList(const std::vector<std::string>& names);

// The name that the fewest edits turn `name` into. `known` must not be empty.
std::string NearestName(absl::string_view name, const std::vector<std::string>& known);

// Rows of cells as aligned columns, each line after `prefix`.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows, absl::string_view prefix = "");

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_TEXT_H_
