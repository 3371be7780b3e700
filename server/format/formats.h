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

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_FORMATS_H_
