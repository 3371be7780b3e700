#ifndef SHARDFEED_SERVER_FORMAT_HDF5_HDF5_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_HDF5_SHARD_H_

#include <memory>

#include "server/format/array/array_shard.h"
#include "server/format/helper_pool.h"

namespace shardfeed::server {

inline constexpr HelperKind kHdf5Helper{"hdf5", "libhdf5"};

// The daemon reads most arrays itself, and leaves the rest to helpers.
class Hdf5Shard : public ArrayShard {
 public:
  Hdf5Shard(const Format& format, const Opening& opening, ArrayIndex index,
            std::unique_ptr<const ChunkTable> chunk_table)
      : ArrayShard(format, opening, std::move(index), std::move(chunk_table)), helpers_(opening.resources.helpers) {}

  bool points_outside() const override { return !index().links.empty() || !index().outside.empty(); }
  absl::StatusOr<std::unique_ptr<OtherFiles>> FindOtherFiles(const Array& array, FileSet& set) const override;

  absl::StatusOr<std::string> ReadByHelper(const Column& column, const std::vector<Runs>& selection,
                                           uint64_t size) const override;

  absl::StatusOr<std::vector<std::string>> Follow(const Column& column, References references) const override;
  absl::StatusOr<std::vector<uint64_t>> LengthsAt(const Column& column, References references) const override;
  bool LocatesValues(const Column& column) const override {
    return column.member->is_variable() && !NeedsHelper(column);
  }
  void AddValueRange(const Column& column, const std::byte* reference, RangeSet& ranges) const override;

 private:
  bool NeedsHelper(const Column& column) const { return TypeOf(*column.array).storage == Storage::kHelper; }
  absl::StatusOr<std::string> Ask(const ArrayRef& ref, MessageKind kind, HelperRequest request) const;

  HelperPool& helpers_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_HDF5_SHARD_H_
