#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_SHARD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/format/array/array_index.h"
#include "server/format/format.h"

namespace shardfeed::server {

// A file's chunks, where there are too many to keep in its index. Thread-safe.
class ChunkTable {
 public:
  virtual ~ChunkTable() = default;
  virtual absl::StatusOr<Chunk> At(uint64_t place) const = 0;
};

// A file of arrays that are stored whole or in chunks. A unit is the rows that one row of chunks makes up.
class ArrayShard : public Shard {
 public:
  ArrayShard(const Format& format, const Opening& opening, ArrayIndex index,
             std::unique_ptr<const ChunkTable> chunk_table = nullptr)
      : Shard(format, opening, index_), index_(std::move(index)), chunk_table_(std::move(chunk_table)) {}

  const ArrayIndex& index() const { return index_; }
  const Placement& PlacementOf(const Array& array) const { return index_.placements[NumberOf(array)]; }
  const Encoding& TypeOf(const Array& array) const final { return index_.encodings[PlacementOf(array).encoding]; }

  // Nothing if the chunk was never written.
  absl::StatusOr<std::optional<Chunk>> FindChunk(const Array& array, uint64_t number) const;

  // For storage that is kHelper: `size` bytes of elements, at indexes that rise along each dimension.
  virtual absl::StatusOr<std::string> ReadByHelper(const Column& column, const std::vector<Runs>& selection,
                                                   uint64_t size) const;

  std::string Save() const override { return ToWire(index_); }
  StorageSummary SummarizeStorage(const Array& array) const override;
  Units UnitsOf(const Column& column, const Projection& projection) const override;
  UnitCost CostOf(const Column& column, uint64_t unit) const override;
  uint64_t UnitsToDecode(const Column& column) const override;
  void AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const override;
  std::unique_ptr<RowReader> NewReader() const override;
  DirectRead PlanRead(const Column& column, const Projection& projection, Run rows) const override;

 private:
  const ArrayIndex index_;
  const std::unique_ptr<const ChunkTable> chunk_table_;  // Stands in for index_.chunks, if set.
};

// A column of an ArrayShard.
struct ArrayRef : Column {
  ArrayRef(const Column& column) : Column(column) {}  // NOLINT(google-explicit-constructor)

  const ArrayShard& shard() const { return static_cast<const ArrayShard&>(*file); }
  const Placement& placement() const { return shard().PlacementOf(*array); }
  const Encoding& encoding() const { return shard().TypeOf(*array); }
};

// Whether the rows are stored end to end, just as they are read.
bool IsFlat(const Encoding& encoding, const Projection& projection);

// A ChooseRule for files that state their types, and have no missing values.
absl::StatusOr<std::optional<ValueRule>> CheckNothingDeclared(const FieldRequest& request,
                                                              std::span<const Column> columns);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_SHARD_H_
