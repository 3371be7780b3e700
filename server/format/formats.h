#ifndef SHARDFEED_SERVER_FORMAT_FORMATS_H_
#define SHARDFEED_SERVER_FORMAT_FORMATS_H_

// The kinds of file that are served, and what a dataset says of how to read them. docs/formats.md explains each
// setting.
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/storage/decoding.h"
#include "server/storage/listing.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

enum class Format : uint8_t { kHdf5, kNpy, kRaw, kJsonl, kCsv, kTsv, kLines };

inline bool IsText(Format format) { return format >= Format::kJsonl; }
inline bool IsDelimited(Format format) { return format == Format::kCsv || format == Format::kTsv; }

absl::string_view FormatName(Format format);
absl::StatusOr<Format> ParseFormat(absl::string_view name);

struct StoredType {
  DType dtype = DType::kUint8;
  bool big_endian = false;

  std::string ToString() const;
  auto operator<=>(const StoredType&) const = default;
};

// "uint16", or numpy's short form, such as ">u2".
absl::StatusOr<StoredType> ParseStoredType(absl::string_view text);

struct FormatOptions {
  std::optional<Format> format;
  std::optional<StoredType> dtype;
  std::optional<uint64_t> skip_bytes;
  std::optional<char> delimiter;
  std::optional<bool> header;
  std::optional<std::vector<std::string>> columns;
  std::optional<bool> quotes;
  std::optional<char> decimal;
  std::optional<TextEncoding> encoding;
  std::optional<uint64_t> skip_lines;
  std::optional<bool> keeps_blank_lines;

  // These, with what they leave out taken from `base`.
  FormatOptions Over(const FormatOptions& base) const;

  // Those that bear on the index of a file in this format. For cache keys.
  std::string Key(Format of_file) const;

  auto operator<=>(const FormatOptions&) const = default;
};

// Whether a name ends as those of gzip or zstd files do.
bool HasCompressedName(absl::string_view name);

// As the options say, or else the name. Nothing if neither does.
std::optional<Format> NamedFormat(absl::string_view name, const FormatOptions& options);

// A folder's data is its files of the given format, or else of the one format that is likeliest to be data.
class DataFolderRule : public FolderRule {
 public:
  explicit DataFolderRule(const FormatOptions& options) : format_(options.format), has_dtype_(options.dtype) {}

  absl::Status Pick(std::vector<std::string>& names) const override;
  bool IsDataFile(absl::string_view name) const override;
  absl::Status NoneIn(absl::string_view folder) const override;

 private:
  bool Allows(Format format) const { return format_ ? format == format_ : format != Format::kRaw || has_dtype_; }

  const std::optional<Format> format_;
  const bool has_dtype_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_FORMATS_H_
