#ifndef SHARDFEED_SERVER_DATASET_LAYOUT_H_
#define SHARDFEED_SERVER_DATASET_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dataset/field/field.h"
#include "server/plan/order_spec.h"
#include "shardfeed/view.h"

namespace shardfeed::server {

// Where a sample starts.
struct SampleLocation {
  size_t object;
  uint64_t row;
};

// Answers: for sample i and field f, which rows of which array? It refers to the fields that it was made from.
// Immutable.
class Layout {
 public:
  virtual ~Layout() = default;

  uint64_t samples() const { return object_starts_.back(); }
  const std::vector<Segment>& segments() const { return segments_; }
  const std::vector<Segment>& file_segments() const { return file_segments_; }  // Of a layout of rows.

  // The samples that start in one object.
  IdRange IdsOfObject(size_t object) const {
    return {object_starts_[object], object_starts_[object + 1] - object_starts_[object]};
  }
  virtual SampleLocation SourceOf(uint64_t id) const;

  // Appends the rows that make up a sample's field, in order. `window` matters only to windows, and is then complete.
  virtual void Locate(const Field& field, const FieldWindow& window, uint64_t id, std::vector<Piece>& pieces) const = 0;

  // Appends the rows that some samples use, in any order. A row may come twice.
  virtual void Cover(const Field& field, const FieldWindow& window, IdRange ids, std::vector<Piece>& pieces) const = 0;

  // Whether several samples may need one unit of a field, given units of up to `unit_height` rows.
  virtual bool SharesUnits(const Field& field, const FieldWindow& window, uint64_t unit_height) const = 0;

 protected:
  // For a kWhole field: its column for each object that the samples start in.
  void AddWhole(const Field& field, IdRange ids, std::vector<Piece>& pieces) const;

  std::vector<uint64_t> object_starts_;  // Each object's first id, and the number of samples last.
  std::vector<Segment> segments_;
  std::vector<Segment> file_segments_;
};

// A sample is a row, or a slice, of each field. The first field that is not kWhole has a column for each object.
absl::StatusOr<std::unique_ptr<const Layout>> MakeRowsLayout(std::span<const Field> fields);

// A sample is an object. `file_starts` has the first object of each file, and their number last.
std::unique_ptr<const Layout> MakeObjectsLayout(std::span<const Field> fields, std::span<const uint64_t> file_starts);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_LAYOUT_H_
