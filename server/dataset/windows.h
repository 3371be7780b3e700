#ifndef SHARDFEED_SERVER_DATASET_WINDOWS_H_
#define SHARDFEED_SERVER_DATASET_WINDOWS_H_

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dataset/layout.h"

namespace shardfeed::server {

// A Window with nothing left out.
struct WindowShape {
  uint64_t length = 1;
  uint64_t stride = 1;
  uint64_t step = 1;
  uint64_t pad_before = 0;
  uint64_t pad_after = 0;
  bool across_files = false;

  // Stored rows from its first to its last.
  uint64_t span() const { return (length - 1) * step + 1; }

  absl::Status Validate() const;
  uint64_t Hash() const;
  auto operator<=>(const WindowShape&) const = default;
};

// A sample is a window of consecutive rows. Ids count each object's windows in turn.
class WindowsLayout : public Layout {
 public:
  // `rows` is the rows layout of the same fields, and outlives this one. No window has both one of the rows
  // `after_gaps`, which rise, and the row before it.
  static absl::StatusOr<std::unique_ptr<const WindowsLayout>> Create(std::span<const Field> fields, const Layout& rows,
                                                                     size_t objects, const WindowShape& shape,
                                                                     std::span<const uint64_t> after_gaps);

  const WindowShape& shape() const { return shape_; }

  // The first and the last of a window's stored rows, counted among all objects.
  std::pair<uint64_t, uint64_t> EndsOf(uint64_t id) const;

  // For each of a window's rows, whether it is stored and not padding.
  void FillMask(uint64_t id, std::span<bool> mask) const;

  SampleLocation SourceOf(uint64_t id) const override;
  void Locate(const Field& field, const FieldWindow& window, uint64_t id, std::vector<Piece>& pieces) const override;
  void Cover(const Field& field, const FieldWindow& window, IdRange ids, std::vector<Piece>& pieces) const override;
  bool SharesUnits(const Field& field, const FieldWindow& window, uint64_t unit_height) const override;

 private:
  // Rows are counted among all objects, from pad_before rows before the first.
  struct Placement {
    IdRange stored;  // The run that the window lies in.
    uint64_t start;
    uint64_t ids_left;  // This window and those after it in the same rows.
  };

  WindowsLayout(const Layout& rows, size_t objects, const WindowShape& shape, std::span<const uint64_t> after_gaps);

  uint64_t WindowsIn(uint64_t rows) const;
  uint64_t WindowsBefore(uint64_t row) const;
  Placement Place(uint64_t id) const;
  uint64_t StoredRow(const Placement& place, uint64_t distance) const;

  const Layout& rows_;
  const WindowShape shape_;
  // For each run of rows that windows lie in, its first row and window. The numbers of both come last.
  std::vector<uint64_t> run_rows_;
  std::vector<uint64_t> run_windows_ = {0};
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_WINDOWS_H_
