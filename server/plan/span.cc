#include "server/plan/span.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "server/plan/permutation.h"

namespace shardfeed::server {
namespace {

using Lengths = std::vector<std::vector<uint64_t>>;

// Of the sorted samples, how many make the next batch.
size_t FillBatch(std::span<const uint32_t> sorted, const Lengths& lengths, const Budget& budget) {
  std::vector<uint64_t> sizes(lengths.size());  // The longest, or for a flat field the sum.
  const auto fits_with = [&](uint32_t sample, uint64_t count) {
    for (size_t f = 0; f < sizes.size(); ++f) {
      const PaddedField& field = budget.fields[f];
      sizes[f] = field.is_flat ? sizes[f] + field.Padded(lengths[f][sample])
                               : std::max(sizes[f], field.Padded(lengths[f][sample]));
      if (SaturatingMultiply(sizes[f], field.is_flat ? 1 : count) > budget.tokens) return false;
    }
    return true;
  };
  size_t count = 0;
  while (count < std::min<uint64_t>(sorted.size(), budget.most_samples) && fits_with(sorted[count], count + 1)) ++count;
  return count < budget.multiple ? std::max<size_t>(count, 1) : count / budget.multiple * budget.multiple;
}

}  // namespace

Span CutByBudget(std::span<const uint64_t> ids, const Lengths& lengths, const Budget& budget, uint64_t key) {
  std::vector<uint32_t> sorted(ids.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::stable_sort(sorted.begin(), sorted.end(), [&](uint32_t a, uint32_t b) {
    for (const std::vector<uint64_t>& field : lengths) {
      if (field[a] != field[b]) return field[a] < field[b];
    }
    return false;
  });
  std::vector<std::span<const uint32_t>> batches;
  for (std::span<const uint32_t> rest = sorted; !rest.empty(); rest = rest.subspan(batches.back().size())) {
    batches.push_back(rest.first(FillBatch(rest, lengths, budget)));
  }

  Span span{.tokens_before = Lengths(lengths.size(), {0})};
  span.items.reserve(ids.size());
  const Permutation permutation(batches.size(), key);
  for (size_t unit = 0; unit < batches.size(); ++unit) {
    for (std::vector<uint64_t>& tokens : span.tokens_before) tokens.push_back(tokens.back());
    for (const uint32_t sample : batches[permutation(unit)]) {
      span.items.push_back({ids[sample]});
      for (size_t f = 0; f < lengths.size(); ++f) span.tokens_before[f].back() += lengths[f][sample];
    }
    span.starts.push_back(span.items.size());
  }
  return span;
}

Span InOrder(std::span<const uint64_t> ids, const Lengths& lengths) {
  Span span{.tokens_before = Lengths(lengths.size(), {0})};
  for (size_t i = 0; i < ids.size(); ++i) {
    span.items.push_back({ids[i]});
    span.starts.push_back(i + 1);
    for (size_t f = 0; f < lengths.size(); ++f) {
      span.tokens_before[f].push_back(span.tokens_before[f].back() + lengths[f][i]);
    }
  }
  return span;
}

Span Pack(std::span<const uint64_t> ids, std::span<const uint64_t> lengths, uint64_t row_length, uint64_t key) {
  std::vector<Item> items;
  items.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    for (uint64_t offset = 0; offset == 0 || offset < lengths[i]; offset += row_length) {
      items.push_back({ids[i], offset, std::min(row_length, lengths[i] - offset)});
    }
  }
  std::stable_sort(items.begin(), items.end(), [](const Item& a, const Item& b) { return a.length > b.length; });

  std::vector<std::vector<Item>> rows;
  std::set<std::pair<uint64_t, size_t>> open;  // By the room that is left, and then the row.
  for (const Item& item : items) {
    auto best = open.lower_bound({item.length, 0});
    if (best == open.end()) {
      best = open.emplace(row_length, rows.size()).first;
      rows.emplace_back();
    }
    auto node = open.extract(best);
    auto& [room, row] = node.value();
    room -= item.length;
    rows[row].push_back(item);
    if (rows[row].size() < kMostSegmentsInRow) open.insert(std::move(node));
  }

  Span span{.tokens_before = Lengths(1, {0})};
  span.items.reserve(items.size());
  std::vector<uint64_t>& tokens = span.tokens_before[0];
  const Permutation permutation(rows.size(), key);
  for (size_t unit = 0; unit < rows.size(); ++unit) {
    tokens.push_back(tokens.back());
    for (const Item& item : rows[permutation(unit)]) tokens.back() += span.items.emplace_back(item).length;
    span.starts.push_back(span.items.size());
  }
  return span;
}

}  // namespace shardfeed::server
