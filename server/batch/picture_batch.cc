#include "server/batch/picture_batch.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/view/picture_field.h"

namespace shardfeed::server {
namespace {

// So that small pictures do not spend their time on the pool's lock.
absl::Status ForEachInPortions(ThreadPool& threads, size_t count, size_t portion,
                               absl::FunctionRef<absl::Status(size_t)> task) {
  return threads.ForEach(DivideRoundingUp(count, portion), [&](size_t number) {
    for (size_t i = number * portion; i < std::min(count, (number + 1) * portion); ++i) SF_RETURN_IF_ERROR(task(i));
    return absl::OkStatus();
  });
}

}  // namespace

PictureBatch::PictureBatch(const ViewField& field, std::vector<Part> parts, uint64_t samples)
    : field_(field.pictures.get()),
      parts_(std::move(parts)),
      samples_(samples),
      frames_(SaturatingProduct(field_->frames)) {}

absl::StatusOr<PictureBatch> PictureBatch::Plan(const ViewField& field, std::vector<Part> parts,
                                                std::span<const uint32_t> part_of, std::span<const uint64_t> seeds,
                                                const Resources& resources, BatchRoom& room) {
  ThreadPool& threads = resources.threads;
  constexpr size_t kHeadersAtOnce = 32;
  PictureBatch batch(field, std::move(parts), seeds.size());
  batch.ListPictures(part_of);
  SF_RETURN_IF_ERROR(ForEachInPortions(threads, batch.pictures_.size(), kHeadersAtOnce, [&](size_t i) {
    Picture& picture = batch.pictures_[i];
    auto plan = batch.field_->transform->Plan(picture.source, seeds[i / batch.frames_]);
    if (!plan.ok()) return batch.Blame(picture, plan.status());
    picture.plan = *std::move(plan);
    return absl::OkStatus();
  }));
  SF_RETURN_IF_ERROR(batch.Measure());

  // At worst, each thread has one of the largest.
  std::vector<uint64_t> needs;
  for (const Picture& picture : batch.pictures_) {
    if (needs.emplace_back(picture.plan->working_bytes) <= resources.budget.total()) continue;
    return batch.Blame(picture, absl::OutOfRangeError(absl::StrCat(
                                    "decoding it takes ", FormatSize(needs.back()), " but the daemon's --memory is ",
                                    FormatSize(resources.budget.total()), "; raise that, or shrink the picture")));
  }
  std::ranges::sort(needs, std::greater());
  needs.resize(std::min(needs.size(), threads.size() + 1));
  SF_RETURN_IF_ERROR(room.Charge(std::reduce(needs.begin(), needs.end())));
  return batch;
}

void PictureBatch::ListPictures(std::span<const uint32_t> part_of) {
  struct Next {
    size_t sample = 0;
    uint64_t byte = 0;
  };
  std::vector<Next> nexts(parts_.size());
  for (size_t i = 0; i < samples_ && !parts_.empty(); ++i) {
    const size_t number = parts_.size() == 1 ? 0 : part_of[i];
    const auto& [view, field, ids, values] = parts_[number];
    auto& [sample, byte] = nexts[number];
    const PictureField& own = *field->pictures;
    for (uint64_t frame = 0; frame < frames_; ++frame) {
      pictures_.push_back({number, ids[sample],
                           own.pixels ? own.FrameOf(values.ShapeOf(sample), values.numbers.data() + byte, frame)
                                      : PictureSource{values.blobs[sample * frames_ + frame]}});
    }
    if (own.pixels) byte += SaturatingProduct(values.ShapeOf(sample));
    ++sample;
  }
}

absl::Status PictureBatch::Measure() {
  const ViewField& tensor = field_->tensor;
  const size_t height = tensor.shape.size() - (field_->transform->output().channels_last ? 3 : 2);
  if (!tensor.shape[height].ragged) {
    padded_ = {tensor.shape[height].most, tensor.shape[height + 1].most};
    return absl::OkStatus();
  }
  PictureSize largest{1, 1};
  for (size_t i = 0; i < pictures_.size(); ++i) {
    const PictureSize size = pictures_[i].plan->size;
    if (size != pictures_[i - i % frames_].plan->size) {
      return Blame(pictures_[i],
                   absl::OutOfRangeError("its frames differ in size; give them one, as resize=224x224 does"));
    }
    if (std::max(size.height, size.width) > tensor.padding.length.value_or(UINT64_MAX)) {
      return Blame(pictures_[i], absl::OutOfRangeError(absl::StrCat(
                                     "it has ", size.height, " by ", size.width,
                                     " pixels, more than the padding's length; raise that, or resize it")));
    }
    largest = {std::max(largest.height, size.height), std::max(largest.width, size.width)};
  }
  padded_ = {tensor.PaddedSize(largest.height), tensor.PaddedSize(largest.width)};
  return absl::OkStatus();
}

absl::Status PictureBatch::Blame(const Picture& picture, const absl::Status& fault) const {
  const Part& part = parts_[picture.part];
  const SampleLocation place = part.view->samples().layout().SourceOf(picture.id);
  return About(absl::StrCat(part.view->dataset().ShardOf(place.object).DescribeRow(place.row), ": field ",
                            Quoted(part.field->field->name)),
               fault);
}

uint64_t PictureBatch::PictureBytes() const {
  const PictureTransform::Output& output = field_->transform->output();
  return SaturatingProduct(Shape{padded_.height, padded_.width, output.channels}, DTypeSize(output.dtype));
}

void PictureBatch::AddTensors(std::vector<PendingTensor>& tensors) const {
  const ViewField& tensor = field_->tensor;
  const PictureTransform::Output& output = field_->transform->output();
  std::vector<uint64_t> outer = {samples_};
  outer.insert(outer.end(), field_->frames.begin(), field_->frames.end());
  std::vector<uint64_t> shape = outer;
  shape.insert(shape.end(), {padded_.height, padded_.width});
  shape.insert(shape.end() - (output.channels_last ? 0 : 2), output.channels);
  tensors.push_back({tensor.name, tensor.dtype, shape, SaturatingProduct(outer, PictureBytes()), nullptr});

  if (!tensor.RaggedDimensions().empty()) {
    std::vector<uint64_t> sizes;
    for (size_t i = 0; i < pictures_.size(); i += frames_) {
      sizes.insert(sizes.end(), {pictures_[i].plan->size.height, pictures_[i].plan->size.width});
    }
    sizes.resize(2 * samples_);
    tensors.push_back(IntegerTensor(tensor.name + kLengthsSuffix, {samples_, 2}, std::move(sizes)));
  }
  if (output.has_box) {
    std::vector<uint64_t> boxes;
    for (const Picture& each : pictures_) boxes.insert(boxes.end(), each.plan->box.begin(), each.plan->box.end());
    outer.push_back(kBoxNumbers);
    boxes.resize(SaturatingProduct(outer));
    tensors.push_back(IntegerTensor(tensor.name + kBoxSuffix, std::move(outer), std::move(boxes)));
  }
}

absl::Status PictureBatch::Render(ThreadPool& threads, std::byte* out) const {
  constexpr uint64_t kBytesAtOnce = 64 << 10;
  const Padding& padding = field_->tensor.padding;
  const PictureTransform::Output& output = field_->transform->output();
  const uint64_t bytes = PictureBytes();
  if (parts_.empty()) std::fill_n(out, samples_ * frames_ * bytes, std::byte{0});
  const uint64_t pixel = DTypeSize(output.dtype) * (output.channels_last ? output.channels : 1);
  const uint64_t portion =
      std::clamp<uint64_t>(pictures_.size() / (threads.size() + 1) / 4, 1, 1 + kBytesAtOnce / bytes);
  return ForEachInPortions(threads, pictures_.size(), portion, [&](size_t i) {
    const PlannedPicture& plan = *pictures_[i].plan;
    PictureTarget target{out + i * bytes, padded_.width * pixel, padded_.height * padded_.width * pixel};
    if (plan.size != padded_) FillWith(padding.value, output.dtype, {target.first, bytes});
    if (padding.left) {
      target.first +=
          (padded_.height - plan.size.height) * target.row_stride + (padded_.width - plan.size.width) * pixel;
    }
    const absl::Status status = plan.Render(target);
    return status.ok() ? status : Blame(pictures_[i], status);
  });
}

}  // namespace shardfeed::server
