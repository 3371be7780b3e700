#ifndef SHARDFEED_SERVER_FORMAT_ARROW_COLUMNAR_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_COLUMNAR_SHARD_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/arrow/columnar_index.h"
#include "server/format/arrow/library.h"
#include "server/format/format.h"

namespace shardfeed::server::columnar {

// An index, with the tables that grow with a file's units.
struct ColumnarTables {
  ColumnarIndex index;
  Table<uint64_t> starts;
  Table<uint64_t> parts;  // Where each unit's bytes are, as its format sees fit.

  // Nothing unless `saved` is whole, and the tables are there.
  static std::optional<ColumnarTables> Load(const Opening& opening, absl::string_view saved);
};

// Writes a file's ColumnarTables.
struct TablesWriter {
  explicit TablesWriter(const Opening& opening);

  // Adds the first rows of some units, and the number of rows last.
  Run AddStarts(const std::vector<uint64_t>& rows);

  // `index` has the stored columns. Throws.
  ColumnarTables Finish(ColumnarIndex index, const std::vector<uint64_t>& group_starts);

  const Opening& opening;
  TableWriter<uint64_t> starts;
  TableWriter<uint64_t> parts;
};

// A table whose columns are stored apart, and are decoded into Arrow's arrays a unit at a time.
class ColumnarShard : public Shard {
 public:
  ColumnarShard(const Format& format, const Opening& opening, ColumnarTables tables)
      : Shard(format, opening, tables_.index), tables_(std::move(tables)) {}

  const ColumnInfo& InfoOf(const Array& array) const { return tables_.index.columns[NumberOf(array)]; }

  // Notes each column's tallest and largest units. For a shard that has just been indexed.
  void FindLargestUnits();

  std::string Save() const final;
  const Type& TypeOf(const Array& array) const final { return InfoOf(array).type; }
  StorageSummary SummarizeStorage(const Array& array) const final;

  std::optional<Found> FindColumn(absl::string_view name) const final { return FindNestedColumn(name); }
  std::vector<std::string> ColumnNames() const final;
  std::optional<Node> AbsentColumn() const final { return NodeOf(tree().arrays.size() - 1); }
  bool IsOptional(const Array& /*array*/) const final { return true; }

  Units UnitsOf(const Column& column, const Projection& projection) const final;
  UnitCost CostOf(const Column& column, uint64_t unit) const final;
  uint64_t UnitsToDecode(const Column& column) const final;
  void AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const final;
  uint64_t OwnBytes(const Array& array) const final {
    return InfoOf(array).has_members ? 0 : InfoOf(array).stored_bytes;
  }
  absl::Status Read(const Column& column, const Projection& projection, Run rows, Values& out) const final;
  std::optional<ValueSizes> SizesOf(const Column& column) const final {
    return ValueSizes{InfoOf(*column.array).value_bytes};
  }

 protected:
  using Take = absl::FunctionRef<void(const std::shared_ptr<arrow::Array>&)>;

  const ColumnarTables& tables() const { return tables_; }

  // Of stored columns.
  virtual UnitCost StoredCost(const ColumnInfo& column, uint64_t unit) const = 0;
  virtual void AddUnitRanges(const ColumnInfo& column, uint64_t unit, RangeSet& ranges) const = 0;
  virtual std::string CodecName(const ColumnInfo& column) const = 0;

  // Gives `take` the unit's rows in order: bare, or within a struct of one member for each further step of the column's
  // path. Throws.
  virtual void Decode(const ColumnInfo& column, uint64_t unit, uint64_t rows, Take take) const = 0;

 private:
  Units UnitsOf(const ColumnInfo& column) const;

  ColumnarTables tables_;
};

// Adds what all such formats have in common.
Format::Traits ColumnarTraits(Format::Traits traits);

// `ShardType` is a ColumnarShard.
template <typename ShardType>
class ColumnarFormat : public Format {
 public:
  // `read_tables` throws.
  ColumnarFormat(Traits traits, ColumnarTables (*read_tables)(const Opening&))
      : Format(ColumnarTraits(std::move(traits))), read_tables_(read_tables) {}

  std::string IndexVersion() const override { return "1"; }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    std::unique_ptr<ShardType> shard;
    SF_RETURN_IF_ERROR(Guard([&] { return Printable(opening.source->name()) + ": it"; },
                             [&] { shard = std::make_unique<ShardType>(*this, opening, read_tables_(opening)); }));
    shard->FindLargestUnits();
    return shard;
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    std::optional<ColumnarTables> tables = ColumnarTables::Load(opening, saved);
    return tables ? std::make_unique<ShardType>(*this, opening, *std::move(tables)) : nullptr;
  }

 private:
  ColumnarTables (*const read_tables_)(const Opening&);
};

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_COLUMNAR_SHARD_H_
