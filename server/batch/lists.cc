#include "server/batch/lists.h"

#include <algorithm>
#include <cstring>

#include "common/arithmetic.h"

namespace shardfeed::server {
namespace {

// The runs of numbers that the picks take from an item.
std::vector<Run> PickedInItem(const Shape& shape, std::span<const Pick> picks) {
  std::vector<Run> runs = {{0, SaturatingProduct(shape)}};
  for (size_t d = 0; d < shape.size(); ++d) {
    if (std::all_of(picks.begin() + static_cast<ptrdiff_t>(d), picks.end(), std::mem_fn(&Pick::IsAll))) break;
    const uint64_t stride = SaturatingProduct(std::span(shape).subspan(d + 1));
    std::vector<Run> finer;
    for (const Run outer : runs) {
      for (uint64_t start = outer.first; start < outer.end(); start += shape[d] * stride) {
        for (const Run run : picks[d].Resolve(shape[d])) {
          finer.push_back({start + run.first * stride, run.count * stride});
        }
      }
    }
    runs = std::move(finer);
  }
  return runs;
}

void UnpackArrays(const ViewField& field, std::span<const absl::string_view> lists, FieldValues& values) {
  const size_t width = DTypeSize(field.field->dtype);
  const uint64_t item_size = SaturatingProduct(field.field->item_shape, width);
  const std::vector<Run> in_item = PickedInItem(field.field->item_shape, std::span(field.list_picks).subspan(1));
  uint64_t numbers = 0;
  for (size_t i = 0; i < lists.size(); ++i) {
    values.shapes[i * values.rank] = field.list_picks[0].Count(lists[i].size() / item_size);
    numbers += SaturatingProduct(values.ShapeOf(i));
  }
  values.numbers = Buffer(numbers * width);
  char* out = reinterpret_cast<char*>(values.numbers.data());
  for (const absl::string_view list : lists) {
    for (const Run items : field.list_picks[0].Resolve(list.size() / item_size)) {
      for (uint64_t item = items.first; item < items.end(); ++item) {
        for (const Run run : in_item) {
          out = std::copy_n(list.data() + item * item_size + run.first * width, run.count * width, out);
        }
      }
    }
  }
}

void UnpackRows(const ViewField& field, std::span<const absl::string_view> lists, FieldValues& values) {
  const size_t width = DTypeSize(field.field->dtype);
  std::vector<absl::string_view> rows;
  for (size_t i = 0; i < lists.size(); ++i) {
    const auto header = [list = lists[i]](size_t place) {
      uint64_t number = 0;
      if (!list.empty()) std::memcpy(&number, &list[place * sizeof(number)], sizeof(number));
      return number;
    };
    rows.resize(header(0));
    for (size_t row = 0, at = (1 + rows.size()) * sizeof(uint64_t); row < rows.size(); at += rows[row++].size()) {
      rows[row] = lists[i].substr(at, header(1 + row) * width);
    }
    values.shapes[i] = field.list_picks[0].Count(rows.size());
    for (const Run run : field.list_picks[0].Resolve(rows.size())) {
      std::copy_n(rows.data() + run.first, run.count, std::back_inserter(values.blobs));
    }
  }
}

}  // namespace

void UnpackLists(const ViewField& field, FieldValues& values) {
  const std::vector<absl::string_view> lists = std::exchange(values.blobs, {});
  field.field->is_variable_row ? UnpackRows(field, lists, values) : UnpackArrays(field, lists, values);
}

}  // namespace shardfeed::server
