#ifndef SHARDFEED_SERVER_BATCH_FIELD_VALUES_H_
#define SHARDFEED_SERVER_BATCH_FIELD_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/buffer.h"
#include "server/batch/batch_plan.h"
#include "server/batch/batch_room.h"
#include "server/batch/units.h"

namespace shardfeed::server {

// One field of a batch, in its final type, with the samples end to end. Move-only.
struct FieldValues {
  size_t samples = 0;
  size_t rank = 0;
  std::vector<uint64_t> shapes;  // `rank` sizes for each sample.

  // With many variable rows a sample, the shapes count rows, and this has each row's length.
  std::vector<uint64_t> row_lengths;

  Buffer numbers;
  std::vector<uint8_t> is_learnt;        // By number. Empty if all are.
  std::vector<absl::string_view> blobs;  // In place of numbers. They point into members, or a gatherer's arena.
  Buffer stored;
  std::vector<std::string> owned_values;
  std::vector<FieldValues> parts;  // That it was joined from.

  std::span<const uint64_t> ShapeOf(size_t sample) const { return std::span(shapes).subspan(sample * rank, rank); }
};

// Of a field of text, whatever its view makes of that.
absl::StatusOr<FieldValues> ExtractTexts(const Resources& resources, BatchRoom& room, const ViewField& field,
                                         const FieldPlan& plan, std::span<const uint64_t> ids, Buffer stored);

// Turns the stored elements that a plan names into values: members, byte order, references, sparse rows and
// transforms. `sparse_indices` are the stored elements of the field's second track, if it has one.
absl::StatusOr<FieldValues> ExtractValues(const Resources& resources, BatchRoom& room, const ViewField& field,
                                          const FieldPlan& plan, std::span<const uint64_t> ids, Buffer stored,
                                          Buffer sparse_indices);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_FIELD_VALUES_H_
