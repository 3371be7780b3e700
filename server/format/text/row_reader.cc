#include "server/format/text/row_reader.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

static_assert(sizeof(absl::string_view) <= kTextElementSize);

void Keep(absl::string_view value, TextArena& arena, std::byte* element) {
  constexpr size_t kBlock = 64 << 10;
  if (arena.empty() || arena.back().size() + value.size() > arena.back().capacity()) {
    arena.emplace_back().reserve(std::max(kBlock, value.size()));
  }
  std::string& block = arena.back();
  block.append(value.data(), value.size());
  value = absl::string_view(block).substr(block.size() - value.size());
  std::memcpy(element, &value, sizeof(value));
}

}  // namespace

absl::string_view TextValueAt(const std::byte* element) {
  absl::string_view value;
  std::memcpy(static_cast<void*>(&value), element, sizeof(value));
  return value;
}

ByteSpan TextBytesOf(const IndexedFile& file, Run rows) {
  const std::vector<uint64_t>& starts = file.index.text.row_starts;
  return {starts[rows.first], starts[rows.end()] - starts[rows.first]};
}

void TextRowReader::Queue(const ArrayRef& column, Run rows, std::byte* out) {
  for (uint64_t i = 0; i < rows.count; ++i) {
    queued_.push_back(
        {column.file, rows.first + i, column.array->address, column.text_rule, out + i * kTextElementSize});
  }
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
      bytes += TextBytesOf(*all[end].file, {all[end].row, 1}).size;
    }
    SF_RETURN_IF_ERROR(ReadRows(std::span(all).subspan(first, end - first), bytes));
  }
  return absl::OkStatus();
}

// `wanted` are of one file, and their rows come to `bytes`.
absl::Status TextRowReader::ReadRows(std::span<const Wanted> wanted, uint64_t bytes) {
  const IndexedFile& file = *wanted[0].file;
  if (bytes > file.text->size()) return file.text->PastTheEnd(0);
  if (stored_.size() < bytes) stored_.resize(bytes);
  std::vector<ByteRange> ranges;
  std::vector<std::span<const Wanted>> rows;
  std::span<std::byte> room = std::as_writable_bytes(std::span(stored_));
  for (size_t first = 0, end = 0; first < wanted.size(); first = end) {
    while (end < wanted.size() && wanted[end].row == wanted[first].row) ++end;
    const ByteSpan place = TextBytesOf(file, {wanted[first].row, 1});
    AppendRange({place.offset, room.first(place.size)}, ranges);
    room = room.subspan(place.size);
    rows.push_back(wanted.subspan(first, end - first));
  }
  SF_RETURN_IF_ERROR(file.text->Read(ranges));
  absl::string_view rest = stored_;
  for (const std::span<const Wanted> row : rows) {
    const uint64_t size = TextBytesOf(file, {row[0].row, 1}).size;
    if (!ReadRow(rest.substr(0, size), row)) {
      return DataLoss(Printable(file.source->name()), ": row ", FormatCount(row[0].row),
                      " lacks a value, or is not as it was when the file ",
                      "was indexed; mend the file, and empty the cache folder");
    }
    rest.remove_prefix(size);
  }
  return absl::OkStatus();
}

bool TextRowReader::ReadRow(absl::string_view bytes, std::span<const Wanted> wanted) {
  const FileIndex& index = wanted[0].file->index;
  const Dialect& dialect = index.text.dialect;
  const std::optional<Record> record = FirstRecord(bytes, dialect, true).value_or(std::nullopt);
  if (!record) return false;
  cells_.resize(index.text.columns.size());
  for (const Wanted& each : wanted) cells_[each.column] = {};
  if (dialect.format == Format::kJsonl) {
    const auto note = [&](absl::string_view path, const Cell& cell) {
      if (const Entry* entry = FindEntry(index.entries, path.empty() ? kUnnamedKey : path);
          entry != nullptr && entry->target < cells_.size()) {
        cells_[entry->target] = cell;
      }
      return absl::OkStatus();
    };
    if (!json_.Parse(record->text, note).ok()) return false;
  } else if (dialect.format == Format::kLines) {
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
  const FileIndex& index = wanted.file->index;
  const Member& member =
      wanted.rule != nullptr ? wanted.rule->member : index.encodings[index.arrays[wanted.column].encoding].members[0];
  const bool has_default = wanted.rule != nullptr && wanted.rule->fallback;
  const bool is_missing = member.kind != ValueKind::kVariableBytes
                              ? LacksNumber(cell)
                              : cell.type == Cell::Type::kMissing || (has_default && cell.type == Cell::Type::kPlain &&
                                                                      absl::StripAsciiWhitespace(cell.text).empty());
  if (is_missing && !has_default) return false;
  absl::string_view value = is_missing ? *wanted.rule->fallback : cell.text;
  if (member.kind == ValueKind::kNumber) {
    if (is_missing) std::memcpy(wanted.out, value.data(), value.size());
    return is_missing || ToNumber(value, member.dtype, wanted.out);
  }
  // What has been reserved rests on the survey, so a value must keep to that.
  const ColumnSurvey& survey = index.text.columns[wanted.column];
  if (!is_missing && value.size() > survey.longest_text) return false;
  if (!is_missing && member.kind == ValueKind::kVariableRow) {
    numbers_.clear();
    if (!AppendNumbers(value, member.dtype, numbers_) || wanted.row >= survey.list_lengths.size() ||
        numbers_.size() != survey.list_lengths[wanted.row] * DTypeSize(member.dtype)) {
      return false;
    }
    value = numbers_;
  }
  Keep(value, arena_, wanted.out);
  return true;
}

}  // namespace shardfeed::server
