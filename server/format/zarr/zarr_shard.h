#ifndef SHARDFEED_SERVER_FORMAT_ZARR_ZARR_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_ZARR_ZARR_SHARD_H_

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "server/format/format.h"
#include "server/format/zarr/array_metadata.h"

namespace shardfeed::server {

// A store. A unit is the rows that one row of chunks makes up.
class ZarrShard : public Shard {
 public:
  ZarrShard(const Format& format, const Opening& opening, const Hierarchy& hierarchy,
            std::shared_ptr<const KeyStore> keys);

  // Its metadata is its index, and is read at each start.
  static constexpr char kSaved[] = "zarr";
  std::string Save() const override { return kSaved; }
  uint64_t fingerprinted_size() const override { return 0; }

  const Type& TypeOf(const Array& array) const override { return ContentsOf(array).type; }
  StorageSummary SummarizeStorage(const Array& array) const override;
  Units UnitsOf(const Column& column, const Projection& projection) const override;
  UnitCost CostOf(const Column& column, uint64_t unit) const override;
  uint64_t UnitsToDecode(const Column& column) const override;
  void AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const override;
  absl::Status Read(const Column& column, const Projection& projection, Run rows, Values& out) const override;

 private:
  struct Contents {
    Type type;
    std::shared_ptr<const Chunks> chunks;  // Null for an attribute,
    std::vector<std::string> values;       // which has these.
    std::string metadata_key;
  };

  const Contents& ContentsOf(const Array& array) const { return contents_[NumberOf(array)]; }
  uint32_t AddArray(const std::string& path, const ZarrNode& node, FetchQueue& lookups);
  Slice AddAttributes(const ZarrNode& node);
  absl::Status CheckStillThere(const Contents& array) const;

  const std::shared_ptr<const KeyStore> keys_;
  Tree nodes_;
  std::deque<Contents> contents_;  // By array.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ZARR_ZARR_SHARD_H_
