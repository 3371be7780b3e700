#include "server/format/text/row_reader.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
absl::Status TextRowReader::Queue(const Column& column, const Projection& /*projection*/, Run rows, std::byte* out) {
  for (uint64_t i = 0; i < rows.count; ++i) {
    const Wanted wanted{&TextShard::Of(column), rows.first + i, column.number(), column.rule, out + i * kViewSize};
    if (!TakeKept(wanted)) queued_.push_back(wanted);
  }
  return absl::OkStatus();
}

bool TextRowReader::TakeKept(const Wanted& wanted) {
  const std::span<const KeptCell> cells = wanted.file->KeptCells(wanted.row);
  if (cells.empty()) return false;
  const auto cell =
      std::find_if(cells.begin(), cells.end(), [&](const KeptCell& each) { return each.column == wanted.column; });
  return cell == cells.end() ? Write({}, wanted) : cell->is_kept && Write({cell->type, cell->text}, wanted);
}

absl::Status TextRowReader::Flush() {
  constexpr uint64_t kBytesAtOnce = 1 << 20;
  std::vector<Wanted> all = std::exchange(queued_, {});
  const auto in_stored_order = [](const Wanted& a, const Wanted& b) {
    return std::pair(a.file, a.row) < std::pair(b.file, b.row);
  };
  if (!std::is_sorted(all.begin(), all.end(), in_stored_order)) std::sort(all.begin(), all.end(), in_stored_order);
  for (size_t first = 0, end = 0; first < all.size(); first = end) {
    uint64_t bytes = 0;
    for (; end < all.size() && all[end].file == all[first].file; ++end) {
      if (end > first && all[end].row == all[end - 1].row) continue;
      if (bytes >= kBytesAtOnce) break;
      bytes += all[end].file->BytesOf({all[end].row, 1}).size;
    }
    SF_RETURN_IF_ERROR(ReadRows(std::span(all).subspan(first, end - first), bytes));
  }
  return absl::OkStatus();
}

// `wanted` are of one file, and their rows come to `bytes`.
absl::Status TextRowReader::ReadRows(std::span<const Wanted> wanted, uint64_t bytes) {
  const TextShard& file = *wanted[0].file;
  if (bytes > file.text().size()) return file.text().PastTheEnd(0);
  if (stored_.size() < bytes) stored_.resize(bytes);
  std::vector<ByteRange> ranges;
  std::vector<std::span<const Wanted>> rows;
  std::span<std::byte> room = std::as_writable_bytes(std::span(stored_));
  for (size_t first = 0, end = 0; first < wanted.size(); first = end) {
    while (end < wanted.size() && wanted[end].row == wanted[first].row) ++end;
    const ByteSpan place = file.BytesOf({wanted[first].row, 1});
    AppendRange({place.offset, room.first(place.size)}, ranges);
    room = room.subspan(place.size);
    rows.push_back(wanted.subspan(first, end - first));
  }
  SF_RETURN_IF_ERROR(file.text().Read(ranges));
  absl::string_view rest = stored_;
  for (const std::span<const Wanted> row : rows) {
    const uint64_t size = file.BytesOf({row[0].row, 1}).size;
    if (!ReadRow(rest.substr(0, size), row)) {
      return DataLoss(Printable(file.name()), ": row ", FormatCount(row[0].row),
                      " lacks a value, or is not as it was when the file ",
                      "was indexed; mend the file, and empty the cache folder");
    }
    rest.remove_prefix(size);
  }
  return absl::OkStatus();
}

bool TextRowReader::ReadRow(absl::string_view bytes, std::span<const Wanted> wanted) {
  const TextIndex& index = wanted[0].file->index();
  const Dialect& dialect = index.dialect;
  const std::optional<Record> record = FirstRecord(bytes, dialect, true).value_or(std::nullopt);
  if (!record) return false;
  cells_.resize(index.columns.size());
  for (const Wanted& each : wanted) cells_[each.column] = {};
  if (dialect.syntax == Syntax::kJsonl) {
    const auto note = [&](absl::string_view path, const Cell& cell) {
      if (const Entry* entry = FindEntry(index.entries, path.empty() ? kUnnamedKey : path);
          entry != nullptr && entry->target < cells_.size()) {
        cells_[entry->target] = cell;
      }
      return absl::OkStatus();
    };
    if (!json_.Parse(record->text, note).ok()) return false;
  } else if (dialect.syntax == Syntax::kLines) {
    cells_[0] = {Cell::Type::kPlain, record->text};
  } else {
    const std::vector<absl::string_view>& cells = splitter_.Split(record->text, dialect);
    if (cells.size() + 1 != cells_.size()) return false;
    for (size_t i = 0; i < cells.size(); ++i) cells_[i] = {Cell::Type::kPlain, cells[i]};
  }
  return std::all_of(wanted.begin(), wanted.end(),
                     [this](const Wanted& each) { return Write(cells_[each.column], each); });
}

bool TextRowReader::Write(const Cell& cell, const Wanted& wanted) {
  const Array& array = wanted.file->tree().arrays[wanted.column];
  const Member& member = (wanted.rule != nullptr ? wanted.rule->type : wanted.file->TypeOf(array)).members[0];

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
  PutView(arena_.Copy(value), wanted.out);
  return true;
}

}  // namespace shardfeed::server
