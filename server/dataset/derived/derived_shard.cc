#include "server/dataset/derived/derived_shard.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace shardfeed::server {

Column DerivedShard::Keep(FileSet& set, std::unique_ptr<const DerivedShard> shard) {
  const std::vector<Member>& members = shard->type_.members;
  const auto member = std::ranges::find(members, shard->base_.member->name, &Member::name);
  const Column column{shard.get(), shard->nodes_.arrays.data(), member == members.end() ? members.data() : &*member,
                      shard->base_.others};
  set.Keep(std::move(shard));
  return column;
}

DerivedShard::DerivedShard(const Column& base, uint64_t identity, std::string name, const Shape& shape, Type type)
    : Shard(*base.file, identity, nodes_),
      base_(base),
      nodes_{.groups = {{.children = {0, 1}}},
             .arrays = {{shape}},
             .entries = {{std::move(name)}},
             .checksum = base.file->tree().checksum},
      type_(std::move(type)) {
  type_.chunk_shape.clear();
}

void DerivedShard::FollowUnits(const Units& stored, uint64_t first) {
  constexpr uint64_t kLeastUnit = 64 << 10;  // Where rows could be read alone.
  const Shape& shape = nodes_.arrays[0].shape;
  units_ = {.access = Access::kCached, .rows = Projection().Rows(shape), .height = stored.height};
  if (stored.access == Access::kDirect) {
    units_.height = DivideRoundingUp(
        kLeastUnit, std::max<uint64_t>(1, SaturatingMultiply(Projection().RowElements(shape), type_.element_size)));
  } else if (units_.rows > 0 && (first % stored.height != 0 || !stored.starts.empty())) {
    for (uint64_t row = 0; row < units_.rows; row = stored.Rows(stored.NumberOf(first + row)).end() - first) {
      unit_starts_.push_back(row);
    }
    unit_starts_.push_back(units_.rows);
    units_.starts = unit_starts_;
    for (uint64_t unit = 0; unit < units_.count(); ++unit) {
      if (units_.Rows(unit).count > units_.Rows(units_.largest).count) units_.largest = unit;
    }
  }
}

uint64_t DerivedShard::unit_bytes() const {
  return std::min(units_.height, units_.rows) * Projection().RowElements(nodes_.arrays[0].shape) * type_.element_size;
}

}  // namespace shardfeed::server
