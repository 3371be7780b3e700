#include "server/format/text/surveyor.h"

#include <cmath>

#include "absl/strings/ascii.h"

namespace shardfeed::server {

void Surveyor::Note(Seen kind, absl::string_view text, uint64_t line) {
  constexpr size_t kShown = 40;
  Sighting& sighting = survey_[kind];
  if (sighting.count++ == 0) sighting = {1, line, std::string(text.substr(0, kShown))};
}

void Surveyor::SkipTo(uint64_t row, uint64_t line) {
  if (row == rows_) return;
  Note(Seen::kMissing, "", line);
  survey_[Seen::kMissing].count += row - rows_ - 1;
  rows_ = row;
}

void Surveyor::NoteValue(absl::string_view text, uint64_t line) {
  const Classified found = Classify(text, dialect_);
  // Infinities say nothing of the decimal mark, and neither does 1e5.
  const bool is_unmarked =
      found.kind == Seen::kPointDecimal && dialect_.decimal_comma && text.find('.') == absl::string_view::npos;
  Note(is_unmarked ? Seen::kOtherDecimal : found.kind, text, line);
  if (found.kind == Seen::kText && IsDelimited(dialect_.syntax) && IsFormattedNumber(text)) {
    Note(Seen::kFormatted, text, line);
  }
  if (!found.is_number()) return;
  if (dialect_.decimal_point && dialect_.decimal_comma && std::abs(found.value) >= 1 && std::abs(found.value) < 1000) {
    const absl::string_view digits = absl::StripTrailingAsciiWhitespace(text);
    const size_t mark = digits.find_first_of(".,eE");
    if (mark != absl::string_view::npos && mark + 4 == digits.size() &&
        digits.find_first_of("eE") == absl::string_view::npos) {
      Note(Seen::kGrouped, text, line);
    }
  }
  if (found.kind == Seen::kPointDecimal && IsDelimited(dialect_.syntax) &&
      text.find_first_not_of("0123456789eE \t") == absl::string_view::npos) {
    Note(Seen::kIdLike, text, line);
  }
  const auto value = static_cast<double>(found.value);
  const bool is_decimal = found.kind != Seen::kInteger &&
                          (found.kind != Seen::kDigits || text.find_first_of(".,eE") != absl::string_view::npos);
  if (is_decimal && (value != std::trunc(value) || std::abs(value) > 0x1p53)) Note(Seen::kFraction, text, line);
  if (std::isinf(value)) return;
  const auto keep = [&](Sighting& extreme, long double& bound) {
    extreme.count = 1;
    extreme.line = line;
    text = absl::StripAsciiWhitespace(text);
    extreme.text.assign(text.data(), text.size());
    bound = found.value;
  };
  if (survey_.lowest.count == 0 || found.value < lowest_) keep(survey_.lowest, lowest_);
  if (survey_.highest.count == 0 || found.value > highest_) keep(survey_.highest, highest_);
}

void Surveyor::NoteList(absl::string_view list, uint64_t line) {
  if (list.find_first_of("\"[{", 1) != absl::string_view::npos) return Note(Seen::kOtherList, list, line);
  Note(Seen::kNumberList, list, line);
  uint64_t length = 0;
  ForEachItem(list, [&](absl::string_view item) {
    absl::StripAsciiWhitespace(item) == "null" ? Note(Seen::kNullItem, list, line) : NoteValue(item, line);
    ++length;
  });
  survey_.list_items += length;
  survey_.shortest_list = std::min(survey_.shortest_list, length);
  survey_.longest_list = std::max(survey_.longest_list, length);
}

void Surveyor::AddUnread(uint64_t size, uint64_t line) {
  Add({Cell::Type::kString}, line);
  survey_.text_bytes += size;
  survey_.longest_text = std::max(survey_.longest_text, size);
}

void Surveyor::Add(const Cell& cell, uint64_t line) {
  survey_.text_bytes += cell.text.size();
  survey_.longest_text = std::max<uint64_t>(survey_.longest_text, cell.text.size());
  if (cell.type == Cell::Type::kMissing || cell.type == Cell::Type::kObject) {
    Note(cell.type == Cell::Type::kMissing ? Seen::kMissing : Seen::kObject, cell.text, line);
  } else if (cell.type == Cell::Type::kList) {
    NoteList(cell.text, line);
  } else {
    Note(Seen::kScalar, cell.text, line);
    cell.type == Cell::Type::kString ? Note(Seen::kText, cell.text, line) : NoteValue(cell.text, line);
  }
  ++rows_;
}

}  // namespace shardfeed::server
