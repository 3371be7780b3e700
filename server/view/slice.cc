#include "server/view/slice.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

std::vector<absl::string_view> SplitOutsideLists(absl::string_view text) {
  std::vector<absl::string_view> items;
  bool in_list = false;
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size() && (text[i] == '[' || text[i] == ']')) in_list = text[i] == '[';
    if (i < text.size() && (in_list || text[i] != ',')) continue;
    items.push_back(absl::StripAsciiWhitespace(text.substr(start, i - start)));
    start = i + 1;
  }
  if (items.back().empty()) items.pop_back();
  return items;
}

std::optional<SliceItem> ParseItem(absl::string_view text) {
  SliceItem item;
  const bool is_list = absl::ConsumePrefix(&text, "[");
  if (is_list && !absl::ConsumeSuffix(&text, "]")) return std::nullopt;
  std::vector<std::optional<int64_t>> numbers;
  for (const absl::string_view part : absl::StrSplit(text, is_list ? ',' : ':')) {
    int64_t number = 0;
    const bool present = !absl::StripAsciiWhitespace(part).empty();
    if (present && !absl::SimpleAtoi(part, &number)) return std::nullopt;
    numbers.push_back(present ? std::optional(number) : std::nullopt);
  }
  if (is_list || numbers.size() == 1) {
    item.drops_dimension = !is_list;
    for (const std::optional<int64_t> number : numbers) {
      if (!number) return std::nullopt;
      item.pick.list.push_back(*number);
    }
    return item;
  }
  const int64_t step = numbers.size() == 3 ? numbers[2].value_or(1) : 1;
  if (numbers.size() > 3 || step <= 0) return std::nullopt;
  item.pick = {numbers[0], numbers[1], static_cast<uint64_t>(step)};
  return item;
}

}  // namespace

absl::StatusOr<std::vector<SliceItem>> ParseSlice(absl::string_view text, size_t rank) {
  std::vector<SliceItem> items;
  std::optional<size_t> ellipsis;
  for (const absl::string_view part : SplitOutsideLists(text)) {
    if (part == "..." && !ellipsis) {
      ellipsis = items.size();
    } else if (std::optional<SliceItem> item = ParseItem(part)) {
      items.push_back(*std::move(item));
    } else {
      return InvalidArgument(Quoted(part),
                             " in its slice is not an index, a [list] or START:STOP:STEP with a positive ",
                             "step; write it like '0:3, [4, 1]'");
    }
  }
  if (items.size() > rank) {
    return InvalidArgument("its slice ", Quoted(text), " has ", CountOf(items.size(), "item"), " but a sample has ",
                           CountOf(rank, "dimension"), "; slice one sample, without the batch's dimension");
  }
  items.insert(items.begin() + static_cast<ptrdiff_t>(ellipsis.value_or(items.size())), rank - items.size(),
               SliceItem());
  return items;
}

}  // namespace shardfeed::server
