#include "server/format/projection.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

// Out of range if the index is.
uint64_t FromEitherEnd(int64_t index, uint64_t size) { return index < 0 ? size + index : index; }

uint64_t Clamp(int64_t index, uint64_t size) {
  const uint64_t place = FromEitherEnd(index, size);
  return place <= size ? place : index < 0 ? 0 : size;
}

Run Bounds(const Pick& pick, uint64_t size) {
  const uint64_t first = Clamp(pick.start.value_or(0), size);
  return {first, std::max(first, pick.stop ? Clamp(*pick.stop, size) : size) - first};
}

}  // namespace

bool Pick::Fits(uint64_t size) const {
  return std::all_of(list.begin(), list.end(), [size](int64_t index) { return FromEitherEnd(index, size) < size; });
}

uint64_t Pick::Count(uint64_t size) const {
  return list.empty() ? DivideRoundingUp(Bounds(*this, size).count, step) : list.size();
}

Runs Pick::Resolve(uint64_t size) const {
  Runs runs;
  const auto add = [&](Run run) {
    if (!runs.empty() && runs.back().end() == run.first) {
      runs.back().count += run.count;
    } else if (run.count > 0) {
      runs.push_back(run);
    }
  };
  const Run bounds = Bounds(*this, size);
  if (!list.empty()) {
    for (const int64_t index : list) add({FromEitherEnd(index, size), 1});
  } else if (step == 1) {
    add(bounds);
  } else {
    for (uint64_t i = 0, count = Count(size); i < count; ++i) add({bounds.first + i * step, 1});
  }
  return runs;
}

PickInverse::PickInverse(const Pick& pick, uint64_t size) : bounds_(Bounds(pick, size)), step_(pick.step) {
  for (const int64_t index : pick.list) listed_.emplace_back(FromEitherEnd(index, size), listed_.size());
  std::sort(listed_.begin(), listed_.end());
}

Projection::Projection(size_t axis, std::vector<Pick> picks) : axis_(axis), picks_(std::move(picks)) {
  while (!picks_.empty() && picks_.back().IsAll()) picks_.pop_back();
  StableHash hash;
  hash.AddNumber(axis_);
  for (const Pick& pick : picks_) {
    hash.AddNumber(pick.start.value_or(0)).AddNumber(pick.stop.value_or(INT64_MAX)).AddNumber(pick.step);
    hash.AddBytes(std::as_bytes(std::span(pick.list)));
  }
  id_ = hash.value();
}

const Pick* Projection::PickFor(size_t dimension) const {
  const size_t place = dimension < axis_ ? dimension : dimension - 1;
  return place < picks_.size() ? &picks_[place] : nullptr;
}

Shape Projection::RowShape(const Shape& shape) const {
  Shape row;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (d != axis_) row.push_back(PickFor(d) == nullptr ? shape[d] : PickFor(d)->Count(shape[d]));
  }
  return row;
}

uint64_t Projection::RowElements(const Shape& shape) const {
  uint64_t elements = 1;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (d != axis_) {
      elements = SaturatingMultiply(elements, PickFor(d) == nullptr ? shape[d] : PickFor(d)->Count(shape[d]));
    }
  }
  return elements;
}

std::vector<Runs> Projection::Select(const Shape& shape, Run rows) const {
  std::vector<Runs> selection(shape.size());
  for (size_t d = 0; d < shape.size(); ++d) {
    if (d == axis_) {
      selection[d] = {rows};
    } else {
      selection[d] = PickFor(d) == nullptr ? Runs{{0, shape[d]}} : PickFor(d)->Resolve(shape[d]);
    }
  }
  return selection;
}

}  // namespace shardfeed::server
