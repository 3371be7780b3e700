#ifndef SHARDFEED_SERVER_FORMAT_COLUMN_H_
#define SHARDFEED_SERVER_FORMAT_COLUMN_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "server/format/projection.h"
#include "server/format/tree.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

class Shard;

// A file that an array's elements lie in, other than its own.
struct OtherFile {
  std::shared_ptr<const ByteSource> source;
  bool holds_elements = true;  // Or else it only has a link on the way to them.
};

struct OtherFiles {
  std::map<std::string, OtherFile> by_name;  // By names that the format chooses.
  uint64_t identity = 0;                     // A hash of their names and versions.
};

// How a dataset reads a column whose file leaves its type or some values open.
struct ValueRule {
  Type type;
  std::optional<std::string> fallback;  // The bytes that stand in for a missing value.
  std::string null_item;                // If not empty, what stands in for a null within a list, as it is written.
  std::string warning;                  // If not empty, how the values may not be what their owner thinks.
  uint64_t id = 0;                      // Equal for equal rules.
};

// Values of one type in one array: all of it, or a member of its compound elements. What it points to is kept alive by
// the dataset.
struct Column {
  const Shard* file = nullptr;
  const Array* array = nullptr;
  const Member* member = nullptr;  // Null, like the rest, stands for no rows.
  const OtherFiles* others = nullptr;
  const ValueRule* rule = nullptr;  // Without one it is read as its file alone suggests.

  const Shape& shape() const { return array->shape; }
  const Type& type() const;

  // Together they are the same only for the same elements.
  uint64_t files_identity() const;
  uint64_t number() const;
};

// "FILE: 'PATH'", to start an error with. Slow: it searches the file for the array.
std::string Describe(const Column& column);

absl::Status NoValueIn(const Column& column, uint64_t row);

enum class Access : uint8_t {
  kDirect,        // A row can be read alone.
  kCachedIfRoom,  // It can, but in so many pieces that a unit in memory is quicker.
  kCached,        // Reading a row decodes its unit.
};

// How a column's rows fall into units: the shortest runs that are worth reading alone, such as rows of chunks, pages or
// row groups. Orders are cut at their bounds, so stored states depend on them.
struct Units {
  Access access = Access::kDirect;
  uint64_t rows = 0;
  uint64_t height = 1;               // Of each, or if they are uneven of the tallest.
  std::span<const uint64_t> starts;  // If they are uneven: each one's first row, and `rows` last. None is empty.

  uint64_t largest = 0;  // The one that takes the most memory.

  uint64_t count() const { return rows == 0 ? 0 : NumberOf(rows - 1) + 1; }

  uint64_t NumberOf(uint64_t row) const {
    return starts.empty() ? row / height : std::upper_bound(starts.begin(), starts.end(), row) - starts.begin() - 1;
  }

  Run Rows(uint64_t number) const {
    if (starts.empty()) return {number * height, std::min(height, rows - number * height)};
    return {starts[number], starts[number + 1] - starts[number]};
  }
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_COLUMN_H_
