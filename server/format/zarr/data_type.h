#ifndef SHARDFEED_SERVER_FORMAT_ZARR_DATA_TYPE_H_
#define SHARDFEED_SERVER_FORMAT_ZARR_DATA_TYPE_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/format/type.h"
#include "server/storage/json.h"

namespace shardfeed::server {

// Errors give the cause and the way out.
absl::Status BadMetadata(absl::string_view key);
absl::Status NotSupported(absl::string_view what);

// Of either version. Variable values are views. `objects` is the codec that says what version 2's "|O" holds.
absl::StatusOr<Type> ZarrType(const Json& data_type, absl::string_view objects = "");

// One element, little-endian unless the type is structured; or the bytes of a variable value.
absl::StatusOr<std::string> FillValue(const Json& fill, const Type& type);

// Which may be written as "NaN" or "Infinity".
std::optional<double> RealIn(const Json& value);

// How wide the numbers are that byte order applies to. 1 if it does not.
size_t SwappedWidth(const Type& type);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ZARR_DATA_TYPE_H_
