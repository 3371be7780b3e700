#include "server/format/text/row_reader.h"

#include <algorithm>

#include "common/status.h"

namespace shardfeed::server {

absl::Status TextRowReader::Queue(const Column& column, const Projection& /*projection*/, Run rows, std::byte* out) {
  for (uint64_t i = 0; i < rows.count; ++i) {
    const Wanted wanted{&SurveyedShard::Of(column), rows.first + i, column.number(), column.rule, out + i * kViewSize};
    if (!TakeKept(wanted)) queued_.push_back(wanted);
  }
  return absl::OkStatus();
}

bool TextRowReader::TakeKept(const Wanted& wanted) {
  const std::span<const KeptCell> cells = FileOf(wanted).KeptCells(wanted.row);
  if (cells.empty()) return false;
  const auto cell =
      std::find_if(cells.begin(), cells.end(), [&](const KeptCell& each) { return each.column == wanted.column; });
  return cell == cells.end() ? writer_.Write({}, wanted)
                             : cell->is_kept && writer_.Write({cell->type, cell->text}, wanted);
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
      bytes += FileOf(all[end]).BytesOf({all[end].row, 1}).size;
    }
    SF_RETURN_IF_ERROR(ReadRows(std::span(all).subspan(first, end - first), bytes));
  }
  return absl::OkStatus();
}

// `wanted` are of one file, and their rows come to `bytes`.
absl::Status TextRowReader::ReadRows(std::span<const Wanted> wanted, uint64_t bytes) {
  const TextShard& file = FileOf(wanted[0]);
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
    if (!ReadRow(rest.substr(0, size), row)) return row[0].Fault();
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
                     [this](const Wanted& each) { return writer_.Write(cells_[each.column], each); });
}

}  // namespace shardfeed::server
