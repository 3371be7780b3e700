// Which way an array is cut into rows, and which part of each row is wanted.
#ifndef SHARDFEED_SERVER_FORMAT_PROJECTION_H_
#define SHARDFEED_SERVER_FORMAT_PROJECTION_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "server/format/type.h"

namespace shardfeed::server {

// Consecutive indexes along one dimension.
struct Run {
  uint64_t first = 0;
  uint64_t count = 0;

  uint64_t end() const { return first + count; }
  auto Fields() { return std::tie(first, count); }
};
using Runs = absl::InlinedVector<Run, 1>;

// A choice along one dimension, with numpy's meaning: a list if there is one, or else a slice. By default everything.
struct Pick {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  uint64_t step = 1;
  std::vector<int64_t> list;

  bool IsAll() const { return start.value_or(0) == 0 && !stop && step == 1 && list.empty(); }

  // Whether every index of the list exists. A slice is cut to fit, so it always does.
  bool Fits(uint64_t size) const;

  uint64_t Count(uint64_t size) const;
  Runs Resolve(uint64_t size) const;
};

// Where a pick puts each index.
class PickInverse {
 public:
  PickInverse(const Pick& pick, uint64_t size);

  template <typename Visit>
  void ForEachPlace(uint64_t index, Visit visit) const {
    if (listed_.empty() && index - bounds_.first < bounds_.count && (index - bounds_.first) % step_ == 0) {
      visit((index - bounds_.first) / step_);
    }
    auto at = std::lower_bound(listed_.begin(), listed_.end(), std::pair<uint64_t, uint64_t>(index, 0));
    for (; at != listed_.end() && at->first == index; ++at) visit(at->second);
  }

 private:
  Run bounds_;
  uint64_t step_;
  std::vector<std::pair<uint64_t, uint64_t>> listed_;  // Indexes and their places, sorted.
};

// Immutable.
class Projection {
 public:
  // `picks` are for the dimensions other than `axis`, in order. Those left out are taken whole.
  explicit Projection(size_t axis = 0, std::vector<Pick> picks = {});

  size_t axis() const { return axis_; }

  // Whether rows are as stored: whole, and along the first dimension.
  bool is_plain() const { return axis_ == 0 && picks_.empty(); }

  // Equal for equal projections.
  uint64_t id() const { return id_; }

  // A scalar has one row.
  uint64_t Rows(const Shape& shape) const { return shape.empty() ? 1 : shape[axis_]; }
  Shape RowShape(const Shape& shape) const;
  uint64_t RowElements(const Shape& shape) const;

  // The indexes that `rows` take along each stored dimension.
  std::vector<Runs> Select(const Shape& shape, Run rows) const;

  // For a dimension other than the axis. Null, like some picks, takes it whole.
  const Pick* PickFor(size_t dimension) const;

 private:
  size_t axis_;
  std::vector<Pick> picks_;
  uint64_t id_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_PROJECTION_H_
