#include "server/format/tar/tar_shard.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/text/cell_writer.h"
#include "server/format/text/json_record.h"

namespace shardfeed::server {
namespace {

// A member is read and parsed once for all the columns that are queued together.
class MemberReader : public RowReader {
 public:
  absl::Status Queue(const Column& column, const Projection& /*projection*/, Run rows, std::byte* out) override {
    const TarIndex& tar = TarShard::Of(column).tar();
    const bool is_key = tar.columns[column.number()].kind == TarColumn::Kind::kKey;
    for (uint64_t row = rows.first; row < rows.end(); ++row, out += kViewSize) {
      const WantedCell wanted{&TarShard::Of(column), row, column.number(), column.rule, out};
      if (const TarIndex::Member* member = is_key ? nullptr : tar.MemberOf(row, wanted.column)) {
        queued_.push_back({wanted, member->bytes});
      } else if (!writer_.Write(is_key ? Cell{Cell::Type::kString, tar.KeyOf(row)} : Cell(), wanted)) {
        return wanted.Fault();
      }
    }
    return absl::OkStatus();
  }

  absl::Status Flush() override {
    std::vector<Queued> all = std::exchange(queued_, {});
    const auto place = [](const Queued& each) { return std::pair(each.file, each.bytes); };
    std::ranges::sort(all, {}, place);
    for (size_t first = 0, end = 0; first < all.size(); first = end) {
      while (end < all.size() && place(all[end]) == place(all[first])) ++end;
      SF_RETURN_IF_ERROR(ReadMember(std::span(all).subspan(first, end - first)));
    }
    return absl::OkStatus();
  }

  Arena TakeArena() override { return std::exchange(writer_.arena, {}); }

 private:
  struct Queued : WantedCell {
    ByteSpan bytes;
  };

  absl::Status ReadMember(std::span<const Queued> cells) {
    const auto& file = static_cast<const TarShard&>(*cells[0].file);
    const ByteSpan bytes = cells[0].bytes;
    if (bytes.size > file.text().size()) return file.text().PastTheEnd(bytes.offset);
    const std::span room(writer_.arena.Allocate(bytes.size), bytes.size);
    SF_RETURN_IF_ERROR(file.text().ReadAt(bytes.offset, std::as_writable_bytes(room)));
    const absl::string_view contents(room.data(), room.size());

    std::vector<const Queued*> keys;
    for (const Queued& cell : cells) {
      const TarColumn::Kind kind = file.tar().columns[cell.column].kind;
      if (kind == TarColumn::Kind::kJsonKey) {
        keys.push_back(&cell);
      } else if (kind != TarColumn::Kind::kInteger && cell.member().kind == ValueKind::kVariableBytes) {
        PutView(contents, cell.out);
      } else if (!writer_.Write({Cell::Type::kPlain, absl::StripAsciiWhitespace(contents)}, cell)) {
        return cell.Fault();
      }
    }
    return keys.empty() ? absl::OkStatus() : ReadKeys(file, JsonObjectIn(contents), keys);
  }

  absl::Status ReadKeys(const TarShard& file, absl::string_view object, std::span<const Queued* const> keys) {
    std::vector<std::optional<Cell>> found(keys.size());
    const auto note = [&](absl::string_view path, const Cell& cell) {
      for (size_t i = 0; i < keys.size(); ++i) {
        if (!found[i] && file.tar().columns[keys[i]->column].path == path) found[i] = cell;
      }
      return absl::OkStatus();
    };
    const bool is_sound = !object.empty() && json_.Parse(object, note).ok();
    for (size_t i = 0; i < keys.size(); ++i) {
      if (!writer_.Write(is_sound ? found[i].value_or(Cell()) : Cell(), *keys[i])) return keys[i]->Fault();
    }
    return absl::OkStatus();
  }

  std::vector<Queued> queued_;
  CellWriter writer_;
  JsonRecordParser json_{true};  // As strict as the survey's, so that the same members have no keys.
};

}  // namespace

TarShard::TarShard(const Format& format, const Opening& opening, TextIndex survey, TarIndex tar,
                   std::shared_ptr<const ByteSource> archive)
    : SurveyedShard(format, opening, std::move(survey), std::move(archive)), tar_(std::move(tar)) {
  for (size_t column = 0; column < types_.size(); ++column) {
    if (ImpliedType(column) == DType::kBytes) types_[column].members[0].dtype = DType::kBytes;
  }
}

std::optional<DType> TarShard::ImpliedType(uint64_t column) const {
  const TarColumn::Kind kind = tar_.columns[column].kind;
  if (kind == TarColumn::Kind::kJsonKey || column + 1 == tar_.columns.size()) return std::nullopt;
  if (kind == TarColumn::Kind::kInteger) return DType::kInt64;
  return kind == TarColumn::Kind::kBytes ? DType::kBytes : DType::kString;
}

std::string TarShard::DescribeRow(uint64_t row) const {
  return absl::StrCat(Printable(name()), ": sample ", Quoted(row < index_.rows() ? tar_.KeyOf(row) : "?"));
}

// JSON that has keys is served by those.
std::vector<std::string> TarShard::ColumnNames() const {
  std::set<uint32_t> have_keys;
  for (const Entry& entry : index_.entries) {
    const TarColumn& column = tar_.columns[entry.target];
    if (column.kind == TarColumn::Kind::kJsonKey) have_keys.insert(column.owner);
  }
  std::vector<std::string> names = SurveyedShard::ColumnNames();
  std::erase_if(names,
                [&](const std::string& name) { return have_keys.contains(FindEntry(index_.entries, name)->target); });
  return names;
}

void TarShard::AddRanges(const Column& column, const Projection& /*projection*/, Run rows, RangeSet& ranges) const {
  for (uint64_t row = rows.first; row < rows.end(); ++row) {
    if (const TarIndex::Member* member = tar_.MemberOf(row, column.number())) ranges.Add(text(), member->bytes);
  }
}

std::unique_ptr<RowReader> TarShard::NewReader() const { return std::make_unique<MemberReader>(); }

DirectRead TarShard::PlanRead(const Column& column, const Projection& /*projection*/, Run rows) const {
  constexpr uint64_t kCostOfCall = 4096;
  DirectRead read;
  for (uint64_t row = rows.first; row < rows.end(); ++row) {
    if (const TarIndex::Member* member = tar_.MemberOf(row, column.number())) {
      read.cost += kCostOfCall + member->bytes.size;
    }
  }
  return read;
}

}  // namespace shardfeed::server
