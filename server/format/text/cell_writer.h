#ifndef SHARDFEED_SERVER_FORMAT_TEXT_CELL_WRITER_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_CELL_WRITER_H_

#include <cstddef>
#include <string>

#include "server/format/text/surveyed_shard.h"

namespace shardfeed::server {

// An element that a reader has been asked for.
struct WantedCell {
  const SurveyedShard* file;
  uint64_t row;
  size_t column;
  const ValueRule* rule;
  std::byte* out;

  const Member& member() const { return (rule != nullptr ? rule->type : file->NodeOf(column).type()).members[0]; }

  // The error for one that CellWriter refuses.
  absl::Status Fault() const;
};

// Turns cells into elements of their columns' types.
class CellWriter {
 public:
  // False if it has no value, or is not as the survey has it.
  bool Write(const Cell& cell, const WantedCell& wanted);

  Arena arena;  // What the elements' views point to.

 private:
  std::string numbers_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_CELL_WRITER_H_
