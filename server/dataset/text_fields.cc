#include "server/dataset/text_fields.h"

#include <algorithm>
#include <set>

#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"
#include "server/format/text/column_type.h"

namespace shardfeed::server {
namespace {

bool IsTextColumn(const Column& column) {
  return column.member != nullptr && column.array.encoding().storage == Storage::kText;
}

absl::Status CheckNothingDeclared(const FieldConfig& config, const Column& column) {
  const Format format = column.array.file->index.format;
  if (config.default_value) {
    return InvalidArgument(Describe(column.array), ": only the text formats have missing values; remove 'default'");
  }
  if (format == Format::kRaw || !config.options.dtype || config.options.dtype->dtype == column.member->dtype) {
    return absl::OkStatus();
  }
  return InvalidArgument(Describe(column.array), ": its file says that it is ", TypeName(*column.member),
                         "; remove 'dtype', and ask for another type with --cast");
}

bool MayKeepBlanks(Format format) { return format == Format::kLines || IsDelimited(format); }

// Those that have a row after them.
std::span<const uint64_t> InnerBlanks(const TextTable& table) {
  const std::vector<uint64_t>& blanks = table.blanks_before;
  return {blanks.begin(), std::lower_bound(blanks.begin(), blanks.end(), table.rows())};
}

absl::Status CheckInStep(const IndexedFile& lines, const IndexedFile& other, uint64_t other_rows) {
  const TextTable& ours = lines.index.text;
  const std::span<const uint64_t> blanks = InnerBlanks(ours);
  const bool other_is_lines = MayKeepBlanks(other.index.format);
  const std::span<const uint64_t> theirs = other_is_lines ? InnerBlanks(other.index.text) : std::span<const uint64_t>();
  const auto first = std::mismatch(blanks.begin(), blanks.end(), theirs.begin(), theirs.end()).first;
  if (first == blanks.end()) return absl::OkStatus();
  // A stray blank line in just one file leaves both with as many samples, and with different numbers of lines.
  const bool is_stray = ours.rows() == other_rows && theirs.empty() &&
                        (!other_is_lines || ours.blanks_before.size() != other.index.text.blanks_before.size());
  if (is_stray) return absl::OkStatus();
  return FailedPrecondition(Printable(lines.source->name()), ": it has a blank line after sample ", FormatCount(*first),
                            " where ", Printable(other.source->name()),
                            " has none, so they may be out of step; set blank_lines = \"keep\" ",
                            "if blank lines are samples, or else remove them");
}

}  // namespace

bool IsTextField(const Field& field) { return std::any_of(field.columns.begin(), field.columns.end(), IsTextColumn); }

absl::Status ChooseTextType(FileSet& set, const FieldConfig& config, Field& field) {
  std::vector<ArrayRef> arrays;
  const Column* other = nullptr;
  for (const Column& column : field.columns) {
    if (IsTextColumn(column)) {
      arrays.push_back(column.array);
    } else if (column.member != nullptr && other == nullptr) {
      other = &column;
    }
  }
  if (arrays.empty()) return other == nullptr ? absl::OkStatus() : CheckNothingDeclared(config, *other);
  if (other != nullptr) {
    return FailedPrecondition(Describe(arrays[0]), " is in a text file but ", Describe(other->array),
                              " is not; serve them as separate datasets");
  }
  const std::optional<DType> declared =
      config.options.dtype ? std::optional(config.options.dtype->dtype) : std::nullopt;
  SF_ASSIGN_OR_RETURN(TextRule chosen, ChooseTextRule(config.name, arrays, declared, config.default_value));
  const TextRule* rule = set.Keep(std::move(chosen));
  for (Column& column : field.columns) {
    if (column.member == nullptr) continue;
    column.array.text_rule = rule;
    column.member = &rule->member;
  }
  return absl::OkStatus();
}

void MeasureTextValues(Field& field) {
  if (!field.is_variable_row && !IsBlob(field.dtype)) return;
  const uint64_t unit = field.is_variable_row ? DTypeSize(field.dtype) : 1;
  for (const Column& column : field.columns) {
    uint64_t& bytes = field.variable_bytes.emplace_back();
    if (field.is_variable_row) field.heap_starts.push_back(field.heap_lengths.size());
    if (column.member == nullptr) continue;
    const ColumnSurvey& survey = SurveyOf(column.array);
    const uint64_t default_length = column.array.text_rule->fallback.value_or("").size() / unit;
    if (!field.is_variable_row) {
      bytes = survey.text_bytes;
      field.longest_value = std::max({field.longest_value, survey.longest_text, default_length});
      continue;
    }
    for (uint64_t row = 0; row < column.array.shape()[0]; ++row) {
      const bool has_list = row < survey.list_lengths.size() && survey.list_lengths[row] != ColumnSurvey::kNoList;
      bytes += unit * field.heap_lengths.emplace_back(has_list ? survey.list_lengths[row] : default_length);
    }
  }
  if (field.heap_lengths.empty()) return;
  const auto [shortest, longest] = std::minmax_element(field.heap_lengths.begin(), field.heap_lengths.end());
  field.shortest_value = *shortest;
  field.longest_value = *longest;
}

absl::Status CheckParallelLines(std::span<const Field> fields) {
  for (const Field& field : fields) {
    for (size_t i = 0; i < field.columns.size() && field.take == Field::Take::kRows; ++i) {
      const IndexedFile* file = field.columns[i].array.file;
      if (file == nullptr || !MayKeepBlanks(file->index.format) || InnerBlanks(file->index.text).empty()) continue;
      for (const Field& other : fields) {
        if (other.take != Field::Take::kRows || other.columns.size() != field.columns.size() ||
            other.RowCount(i) == 0 || other.columns[i].array.file == file) {
          continue;
        }
        SF_RETURN_IF_ERROR(CheckInStep(*file, *other.columns[i].array.file, other.RowCount(i)));
      }
    }
  }
  return absl::OkStatus();
}

std::vector<FieldConfig> ColumnFields(std::span<const IndexedFile* const> files) {
  std::vector<FieldConfig> fields;
  std::set<std::string> seen;
  const auto add = [&](const std::string& name) {
    if (seen.insert(name).second) fields.push_back({.name = name});
  };
  for (const IndexedFile* file : files) {
    const FileIndex& index = file->index;
    if (index.format == Format::kHdf5) continue;
    std::vector<Entry> entries = index.entries;
    std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.target < b.target; });
    for (const Entry& entry : entries) {
      if (!IsText(index.format)) {
        for (const Member& member : index.encodings[0].members) add(member.name.empty() ? entry.name : member.name);
        continue;
      }
      // An object's keys are columns of their own.
      const ColumnSurvey& survey = index.text.columns[entry.target];
      if (survey[Seen::kMissing].count + survey[Seen::kObject].count < index.text.rows()) add(entry.name);
    }
  }
  return fields;
}

}  // namespace shardfeed::server
