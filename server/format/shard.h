#ifndef SHARDFEED_SERVER_FORMAT_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_SHARD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/format/column.h"
#include "server/format/values.h"
#include "server/storage/range_set.h"

namespace shardfeed::server {

class FileSet;
class Format;
struct Opening;

// A group or an array.
struct Node {
  const Shard* file = nullptr;
  const Group* group = nullptr;
  const Array* array = nullptr;

  static Node Root(const Shard& file);

  std::span<const Entry> children() const;
  std::span<const Entry> attributes() const;
  std::optional<Node> Attribute(absl::string_view name) const;

  // Of an array.
  const Type& type() const;
};

// What a path leads to. Past an array, the rest of it may name a member.
struct Found {
  Node node;
  std::string rest;
};

// Reads rows whose access is not kCached, from any shards of one format. Neighbouring reads merge, so the output is
// complete only after Flush. Errors name the file. One thread at a time.
class RowReader {
 public:
  virtual ~RowReader() = default;

  // The rows exist, and the projection's picks fit.
  virtual absl::Status Queue(const Column& column, const Projection& projection, Run rows, std::byte* out) = 0;

  // Some bytes of a column that is flat, counted from its first.
  virtual absl::Status QueueBytes(const Column& column, uint64_t offset, std::span<std::byte> out);

  virtual absl::Status Flush() = 0;

  // What the views that it has given point to.
  virtual Arena TakeArena() { return {}; }

  virtual uint64_t units_decoded() const { return 0; }
};

// What it takes to read some rows straight from their file.
struct DirectRead {
  uint64_t cost = 0;              // As a number of bytes to copy.
  std::optional<uint64_t> place;  // Orders the file's columns. Nothing if a row's columns are best read together.
  bool is_flat = false;           // The rows are stored end to end, just as they are read.
};

// The memory that a unit takes beside its elements, as far as is known before it is read.
struct UnitCost {
  uint64_t viewed_bytes = 0;
  uint64_t scratch = 0;  // While it is read.
};

// Of a column's variable values.
struct ValueSizes {
  uint64_t bytes = 0;  // Orders count them, so states depend on them.
  uint64_t shortest = 0;
  std::optional<uint64_t> longest;  // Nothing if only reading them would tell.
};

// Malformed lines that have been left out of a file.
struct BadLines {
  struct Line {
    uint64_t number = 0;
    std::string cause;

    auto Fields() { return std::tie(number, cause); }
  };

  uint64_t count = 0;
  std::vector<Line> first;

  auto Fields() { return std::tie(count, first); }
};

// How an array is stored, for people.
struct StorageSummary {
  std::string units = "-";
  std::string codecs = "none";
  std::string slow_because;  // Empty unless a helper must read it.
};

// One version of a file that has been indexed: a tree of named arrays, and the way to their values. Each format has its
// own. Immutable and thread-safe.
class Shard {
 public:
  virtual ~Shard() = default;

  const Format& format() const { return format_; }
  const std::shared_ptr<const ByteSource>& source() const { return source_; }
  const std::string& name() const { return source_->name(); }
  uint64_t identity() const { return identity_; }  // A hash of its name, its version and how it is read.
  const Tree& tree() const { return tree_; }
  uint64_t NumberOf(const Array& array) const { return &array - tree_.arrays.data(); }
  Node NodeOf(uint64_t array) const { return {this, nullptr, &tree_.arrays[array]}; }

  // What the fingerprint takes for the file's size.
  virtual uint64_t fingerprinted_size() const { return source_->size(); }

  // What Format::Load takes.
  virtual std::string Save() const = 0;

  virtual const Type& TypeOf(const Array& array) const = 0;
  virtual StorageSummary SummarizeStorage(const Array& array) const = 0;

  // --- Tables, which have columns and no groups.

  // A column by any name that a user may give it.
  virtual std::optional<Found> FindColumn(absl::string_view name) const;

  // Those that are served when none is named, in the file's order.
  virtual std::vector<std::string> ColumnNames() const;

  // The one that is all of the file, and takes any name; and one of missing values, for a name that it lacks.
  virtual std::optional<Node> SoleColumn() const { return std::nullopt; }
  virtual std::optional<Node> AbsentColumn() const { return std::nullopt; }

  // Whether a fault in the column should stop only those who ask for it.
  virtual bool IsOptional(const Array& /*array*/) const { return false; }

  // For files of lines: the row after each blank line that was skipped.
  virtual std::optional<std::span<const uint64_t>> SkippedBlanks() const { return std::nullopt; }

  // What source_row calls a row.
  virtual uint64_t SourceRow(uint64_t row) const { return row; }
  // Where each row is a file of its own: its path, after this name.
  virtual std::optional<absl::string_view> FileOfRow(uint64_t /*row*/) const { return std::nullopt; }

  // The file and the row, to start an error with.
  virtual std::string DescribeRow(uint64_t row) const;
  virtual const BadLines* bad_lines() const { return nullptr; }  // Null if there are none.

  // --- Other files.

  virtual bool points_outside() const { return false; }

  // Those that the array's elements lie in, or null if there are none. Errors give the cause and the way out.
  virtual absl::StatusOr<std::unique_ptr<OtherFiles>> FindOtherFiles(const Array& array, FileSet& set) const;

  // --- Reading. The rows exist, and the projection's picks fit. Errors name the file.

  virtual Units UnitsOf(const Column& column, const Projection& projection) const = 0;
  virtual UnitCost CostOf(const Column& /*column*/, uint64_t /*unit*/) const { return {}; }

  // How many stored chunks or pages reading all of it once would decode.
  virtual uint64_t UnitsToDecode(const Column& /*column*/) const { return 0; }

  // The one answer to "which bytes?", for prefetching and reading alike. It leaves out what it can't know.
  virtual void AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const = 0;

  // Whether reading takes a round trip.
  virtual bool is_remote() const { return source_->prefetch_room() > 0; }

  // What it is read from, if that has to be written to the disk cache first.
  virtual const ByteSource* expanded_copy() const { return source_->is_deferred_copy() ? source_.get() : nullptr; }

  // Roughly what the array has to itself in the file.
  virtual uint64_t OwnBytes(const Array& array) const;

  // Any rows, whatever their access.
  virtual absl::Status Read(const Column& column, const Projection& projection, Run rows, Values& out) const;

  // A format whose access is always kCached overrides Read, and needs neither of these.
  virtual std::unique_ptr<RowReader> NewReader() const { return nullptr; }
  virtual DirectRead PlanRead(const Column& /*column*/, const Projection& /*projection*/, Run /*rows*/) const {
    return {};
  }

  // --- Variable values.

  // Nothing if they are to be measured by reading their lengths, which is then cheap.
  virtual std::optional<ValueSizes> SizesOf(const Column& /*column*/) const { return std::nullopt; }

  // For a type that holds references and not views: the values' stored bytes, and their lengths.
  using References = std::span<const std::byte* const>;
  virtual absl::StatusOr<std::vector<std::string>> Follow(const Column& column, References references) const;
  virtual absl::StatusOr<std::vector<uint64_t>> LengthsAt(const Column& column, References references) const;

  // Whether a reference tells where its value lies, and that place.
  virtual bool LocatesValues(const Column& /*column*/) const { return false; }
  virtual void AddValueRange(const Column& /*column*/, const std::byte* /*reference*/, RangeSet& /*ranges*/) const {}

 protected:
  // `tree` is a member of the subclass.
  Shard(const Format& format, const Opening& opening, const Tree& tree);
  // For values that are worked out from those of `base`.
  Shard(const Shard& base, uint64_t identity, const Tree& tree)
      : format_(base.format_), source_(base.source_), identity_(identity), tree_(tree) {}

  // As FindColumn, and nested names may also be joined by dots.
  std::optional<Found> FindNestedColumn(absl::string_view name) const;

 private:
  const Format& format_;
  const std::shared_ptr<const ByteSource> source_;
  const uint64_t identity_;
  const Tree& tree_;
};

// Of the first and last 64 KiB.
absl::StatusOr<uint64_t> EndsChecksum(const ByteSource& source);
Tickets PrefetchEnds(const ByteSource& source);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_SHARD_H_
