#include "server/format/text/cell_writer.h"

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/status.h"
#include "server/format/text/cells.h"

namespace shardfeed::server {

absl::Status WantedCell::Fault() const {
  return DataLoss(file->DescribeRow(row), " lacks a value, or is not as it was when the file was indexed; ",
                  "mend the file, and empty the cache folder");
}

bool CellWriter::Write(const Cell& cell, const WantedCell& wanted) {
  const Array& array = wanted.file->tree().arrays[wanted.column];
  const Member& member = wanted.member();

  const bool has_default = wanted.rule != nullptr && wanted.rule->fallback;
  const bool is_missing = member.kind != ValueKind::kVariableBytes
                              ? LacksNumber(cell)
                              : cell.type == Cell::Type::kMissing || (has_default && cell.type == Cell::Type::kPlain &&
                                                                      absl::StripAsciiWhitespace(cell.text).empty());
  if (is_missing && !has_default) {  // Only NaN is a number all the same.
    return member.kind == ValueKind::kNumber && ToNumber(cell.text, member.dtype, wanted.out);
  }
  absl::string_view value = is_missing ? *wanted.rule->fallback : cell.text;
  if (member.kind == ValueKind::kNumber) {
    if (is_missing) std::memcpy(wanted.out, value.data(), value.size());
    return is_missing || ToNumber(value, member.dtype, wanted.out);
  }
  // What has been reserved rests on the survey, so a value must keep to that.
  const ColumnSurvey& survey = wanted.file->SurveyOf(array);
  if (!is_missing && value.size() > survey.longest_text) return false;
  if (!is_missing && member.kind == ValueKind::kVariableRow) {
    numbers_.clear();
    std::string filled;
    if (survey[Seen::kNullItem].count > 0) {
      value = filled = absl::StrReplaceAll(
          value, {{"null", has_default && !wanted.rule->null_item.empty() ? wanted.rule->null_item : "NaN"}});
    }
    if (!AppendNumbers(value, member.dtype, numbers_)) return false;
    const uint64_t length = numbers_.size() / member.item_size();
    if (length < survey.shortest_list || length > survey.longest_list) return false;

    value = numbers_;
  }
  PutView(arena.Copy(value), wanted.out);
  return true;
}

}  // namespace shardfeed::server
