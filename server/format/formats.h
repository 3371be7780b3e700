// The table of formats.
#ifndef SHARDFEED_SERVER_FORMAT_FORMATS_H_
#define SHARDFEED_SERVER_FORMAT_FORMATS_H_

#include <span>

#include "absl/status/statusor.h"
#include "server/format/format.h"

namespace shardfeed::server {

std::span<const Format* const> AllFormats();

inline const Format& FormatOf(FormatId id) { return *AllFormats()[static_cast<size_t>(id)]; }
FormatId IdOf(const Format& format);

absl::StatusOr<FormatId> ParseFormat(absl::string_view name);

// "hdf5, npy, ...".
std::string FormatNames();

// A shard's index, after its format's place and version. Loading gives null if the file must be indexed again.
std::string SaveWithFormat(const Shard& shard);
absl::StatusOr<std::unique_ptr<const Shard>> LoadWithFormat(const Opening& opening, absl::string_view saved);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_FORMATS_H_
