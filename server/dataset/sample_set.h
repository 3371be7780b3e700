#ifndef SHARDFEED_SERVER_DATASET_SAMPLE_SET_H_
#define SHARDFEED_SERVER_DATASET_SAMPLE_SET_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "server/dataset/layout.h"
#include "server/dataset/subset/subset.h"
#include "server/dataset/windows.h"
#include "server/plan/state.h"

namespace shardfeed::server {

// The samples that a view runs over: a layout's, or a subset of them. An order permutes their places in this set, from
// 0 to size() - 1, and batches carry their ids in the layout. Immutable.
class SampleSet {
 public:
  // `windows` is the layout, or null.
  SampleSet(const Layout& layout, std::shared_ptr<const WindowsLayout> windows, IdSet ids);

  // `kept` has some of its samples.
  SampleSet Narrowed(IdSet kept) const { return {layout_, windows_, std::move(kept)}; }

  const Layout& layout() const { return layout_; }
  const WindowsLayout* windows() const { return windows_.get(); }

  const IdSet& ids() const { return ids_; }
  uint64_t size() const { return ids_.size(); }
  uint64_t IdAt(uint64_t place) const { return ids_.IdAt(place); }
  std::vector<IdRange> IdsAt(IdRange places) const { return ids_.IdsAt(places); }
  bool Contains(uint64_t id) const;

  // What an order cuts into blocks. A subset has one segment for its share of each of the whole layout's blocks, so
  // that its blocks still end where chunks do.
  std::vector<Segment> Segments(uint64_t shuffle_bytes) const;

  // Of the subset and the window, where there are such.
  const OrderHashes& hashes() const { return hashes_; }

 private:
  const Layout& layout_;
  const std::shared_ptr<const WindowsLayout> windows_;
  const IdSet ids_;
  OrderHashes hashes_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SAMPLE_SET_H_
