#include "server/dataset/field/parallel_lines.h"

#include <algorithm>
#include <set>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

// Those that have a row after them.
std::span<const uint64_t> InnerBlanks(const Column& column) {
  const std::span<const uint64_t> blanks = column.file->SkippedBlanks().value_or(std::span<const uint64_t>());
  return {blanks.begin(),
          blanks.empty() ? blanks.end() : std::lower_bound(blanks.begin(), blanks.end(), column.shape()[0])};
}

absl::Status CheckInStep(const Column& lines, const Column& other, uint64_t other_rows) {
  const std::span<const uint64_t> ours = InnerBlanks(lines);
  const std::span<const uint64_t> theirs = InnerBlanks(other);
  const auto first = std::mismatch(ours.begin(), ours.end(), theirs.begin(), theirs.end()).first;
  if (first == ours.end()) return absl::OkStatus();
  // A stray blank line in just one file leaves both with as many samples, and with different numbers of lines.
  const auto all_theirs = other.file->SkippedBlanks();
  const bool is_stray = lines.shape()[0] == other_rows && theirs.empty() &&
                        (!all_theirs || lines.file->SkippedBlanks()->size() != all_theirs->size());
  if (is_stray) return absl::OkStatus();
  return FailedPrecondition(Printable(lines.file->name()), ": it has a blank line after sample ", FormatCount(*first),
                            " where ", Printable(other.file->name()),
                            " has none, so they may be out of step; set blank_lines = \"keep\" ",
                            "if blank lines are samples, or else remove them");
}

}  // namespace

absl::Status CheckParallelLines(std::span<const Field> fields) {
  std::set<const Shard*> checked;
  for (const Field& field : fields) {
    for (size_t i = 0; i < field.columns.size() && field.take == Field::Take::kRows; ++i) {
      const Column& lines = field.columns[i];
      if (lines.file == nullptr || InnerBlanks(lines).empty() || !checked.insert(lines.file).second) continue;
      for (const Field& other : fields) {
        if (other.take != Field::Take::kRows || other.columns.size() != field.columns.size() ||
            other.RowCount(i) == 0 || other.columns[i].file == lines.file) {
          continue;
        }
        SF_RETURN_IF_ERROR(CheckInStep(lines, other.columns[i], other.RowCount(i)));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
