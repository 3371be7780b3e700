#ifndef SHARDFEED_SERVER_BATCH_PICTURE_BATCH_H_
#define SHARDFEED_SERVER_BATCH_PICTURE_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/batch/batch_room.h"
#include "server/batch/field_values.h"
#include "server/batch/tensors.h"

namespace shardfeed::server {

// One field's pictures in a batch. Their headers give the tensor's size, and then they are rendered straight into it.
class PictureBatch {
 public:
  // What one source gives to the batch.
  struct Part {
    const ResolvedView* view;
    const ViewField* field;
    std::span<const uint64_t> ids;
    FieldValues values;
  };

  // `part_of` is as in BatchParts, and `seeds` is by sample. With no parts, each of the samples is blank.
  static absl::StatusOr<PictureBatch> Plan(const ViewField& field, std::vector<Part> parts,
                                           std::span<const uint32_t> part_of, std::span<const uint64_t> seeds,
                                           const Resources& resources, BatchRoom& room);

  // The first is the pictures', and is left to Render.
  void AddTensors(std::vector<PendingTensor>& tensors) const;

  // On all cores.
  absl::Status Render(ThreadPool& threads, std::byte* out) const;

 private:
  struct Picture {
    size_t part;
    uint64_t id;
    PictureSource source;
    std::unique_ptr<const PlannedPicture> plan;
  };

  PictureBatch(const ViewField& field, std::vector<Part> parts, uint64_t samples);

  void ListPictures(std::span<const uint32_t> part_of);
  absl::Status Measure();
  absl::Status Blame(const Picture& picture, const absl::Status& fault) const;
  uint64_t PictureBytes() const;

  const PictureField* field_;
  std::vector<Part> parts_;
  uint64_t samples_;
  uint64_t frames_;  // In each.
  std::vector<Picture> pictures_;
  PictureSize padded_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_PICTURE_BATCH_H_
