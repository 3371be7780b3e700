#include "server/batch/packed_tensors.h"

#include <algorithm>
#include <numeric>

#include "common/arithmetic.h"

namespace shardfeed::server {
namespace {

// Calls visit(item, its sample, its row, its number in that from 1, its first place among all rows' tokens).
template <typename Visit>
void ForEachSegment(const PackedRows& rows, Visit visit) {
  const Deal& deal = rows.deal;
  for (size_t row = 0, sample = 0; row + 1 < deal.starts.size(); ++row) {
    uint64_t place = row * rows.length;
    for (size_t item = deal.starts[row], number = 0; item < deal.starts[row + 1]; place += deal.items[item++].length) {
      if (rows.is_bad.empty() || !rows.is_bad[item]) visit(deal.items[item], sample++, row, ++number, place);
    }
  }
}

}  // namespace

PendingTensor PackedTensor(const ViewField& field, FieldValues field_values, const PackedRows& rows,
                           std::optional<int64_t> end_token) {
  const auto values = std::make_shared<const FieldValues>(std::move(field_values));
  std::vector<uint64_t> sample = {rows.length};
  for (size_t d = 1; d < values->rank; ++d) sample.push_back(field.shape[d].most);
  const uint64_t width = SaturatingProduct(std::span(sample).subspan(1), DTypeSize(field.dtype));
  std::vector<uint64_t> shape = BatchShape(field, rows.deal.starts.size() - 1, sample);
  const uint64_t size = shape[0] * rows.length * width;
  return {field.name, field.dtype, std::move(shape), size, [=, &field, &rows](std::byte* out) {
            FillWith(field.padding.value, field.dtype, {out, size});
            const std::byte* in = values->numbers.data();
            ForEachSegment(rows, [&](const Item& item, size_t number, size_t, size_t, uint64_t place) {
              // A file may have come to differ from its cached lengths.
              const uint64_t room = item.length;
              const uint64_t count = std::min(room, values->ShapeOf(number)[0]);
              std::copy_n(std::exchange(in, in + values->ShapeOf(number)[0] * width), count * width,
                          out + place * width);
              if (end_token) {
                FillWith(static_cast<double>(*end_token), field.dtype,
                         {out + (place + count) * width, (room - count) * width});
              }
            });
          }};
}

std::vector<uint64_t> SegmentLengths(const PackedRows& rows) {
  std::vector<uint64_t> lengths(rows.deal.items.size());
  ForEachSegment(rows,
                 [&](const Item& item, size_t sample, size_t, size_t, uint64_t) { lengths[sample] = item.length; });
  return lengths;
}

void AddSegmentTensors(const PackedRows& rows, std::vector<PendingTensor>& tensors) {
  const Deal& deal = rows.deal;
  const std::vector<uint64_t> shape = {deal.starts.size() - 1, rows.length};
  const uint64_t count = shape[0] * rows.length;
  std::vector<uint64_t> segments(count);
  std::vector<uint64_t> positions(count);
  std::vector<uint64_t> offsets;
  std::vector<int32_t> bounds = {0};
  const auto end_at = [&](uint64_t end) {
    const auto start = static_cast<uint64_t>(bounds.back());
    std::iota(positions.data() + start, positions.data() + end, 0);
    if (end > start) bounds.push_back(static_cast<int32_t>(end));
  };
  ForEachSegment(rows, [&](const Item& item, size_t, size_t row, size_t number, uint64_t place) {
    end_at(place);  // The padding of the row before is a sequence too.
    end_at(place + item.length);
    std::fill_n(segments.data() + place, item.length, row < deal.valid_units ? number : 0);
    offsets.push_back(item.offset);
  });
  end_at(count);
  offsets.resize(deal.items.size());
  tensors.push_back(IntegerTensor(kSegmentIds, shape, std::move(segments)));
  tensors.push_back(IntegerTensor(kPositionIds, shape, std::move(positions)));
  tensors.push_back(
      {kCumulativeLengths, DType::kInt32, {bounds.size()}, bounds.size() * sizeof(int32_t), [bounds](std::byte* out) {
         std::copy(bounds.begin(), bounds.end(), reinterpret_cast<int32_t*>(out));
       }});
  tensors.push_back(IntegerTensor(kSegmentOffsets, {deal.items.size()}, std::move(offsets)));
}

}  // namespace shardfeed::server
