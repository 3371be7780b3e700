// seqp's files, whose top-level arrays are named INDEX or INDEX:FIELD.
#ifndef SHARDFEED_SERVER_CONVENTION_RECORDS_H_
#define SHARDFEED_SERVER_CONVENTION_RECORDS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/format/objects.h"

namespace shardfeed::server {

// The field that arrays named INDEX alone make up.
inline constexpr char kUnnamedRecordField[] = "data";

// Whether a file has records and seqp's bookkeeping, or nothing but records.
bool HoldsRecords(const Shard& file);

// In natural order.
std::vector<std::string> RecordFields(std::span<const Shard* const> files);

struct Records {
  uint64_t first_index = 0;
  std::vector<Object> arrays;  // By INDEX. An object's path is its INDEX.
};

// One field's records. If the files' records have no field names, any name will do. An INDEX that comes twice or is
// missing is an error.
absl::StatusOr<Records> FindRecords(FileSet& set, std::span<const Shard* const> files, const std::string& field);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_RECORDS_H_
