#ifndef SHARDFEED_SERVER_DATASET_DERIVED_DERIVED_SHARD_H_
#define SHARDFEED_SERVER_DATASET_DERIVED_DERIVED_SHARD_H_

#include <memory>
#include <string>
#include <vector>

#include "server/format/file_set.h"
#include "server/format/shard.h"

namespace shardfeed::server {

// One array that is worked out from stored ones, and is read in units through the cache. Its rows are along its first
// dimension.
class DerivedShard : public Shard {
 public:
  // Hands it over to `set`.
  static Column Keep(FileSet& set, std::unique_ptr<const DerivedShard> shard);

  std::string Save() const override { return ""; }
  const Type& TypeOf(const Array& /*array*/) const override { return type_; }
  StorageSummary SummarizeStorage(const Array& /*array*/) const override {
    return base_.file->SummarizeStorage(*base_.array);
  }
  Units UnitsOf(const Column& /*column*/, const Projection& /*projection*/) const override { return units_; }
  bool is_remote() const override { return base_.file->is_remote(); }
  const ByteSource* expanded_copy() const override { return base_.file->expanded_copy(); }

 protected:
  // `base` is the first of the stored columns, and `name` is for errors.
  DerivedShard(const Column& base, uint64_t identity, std::string name, const Shape& shape, Type type);

  // Its units end where those of `stored` do, whose rows it has from `first` on.
  void FollowUnits(const Units& stored, uint64_t first);

  const Column& base() const { return base_; }
  uint64_t unit_bytes() const;

 private:
  const Column base_;
  Tree nodes_;
  Type type_;
  Units units_;
  std::vector<uint64_t> unit_starts_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_DERIVED_DERIVED_SHARD_H_
