#include "server/batch/collator.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/batch/tensors.h"

namespace shardfeed::server {
namespace {

void AddLayoutTensors(const ResolvedView& view, const std::vector<uint64_t>& ids, std::vector<PendingTensor>& tensors) {
  if (view.has_window_mask()) {
    const WindowsLayout& windows = *view.samples().windows();
    const uint64_t length = windows.shape().length;
    tensors.push_back(
        {kWindowMask, DType::kBool, {ids.size(), length}, ids.size() * length, [&, length](std::byte* out) {
           for (size_t i = 0; i < ids.size(); ++i) {
             windows.FillMask(ids[i], {reinterpret_cast<bool*>(out) + i * length, length});
           }
         }});
  }
  if (!view.has_sources()) return;
  std::vector<absl::string_view> files;
  std::vector<absl::string_view> objects;
  std::vector<uint64_t> rows;
  for (const uint64_t id : ids) {
    const SampleSource source = view.samples().layout().SourceOf(id);
    files.push_back(view.dataset().FileOf(source.object));
    objects.emplace_back(view.dataset().PathOf(source.object));
    rows.push_back(source.row);
  }
  tensors.push_back(BlobTensor(kSourceFile, DType::kString, {ids.size()}, std::move(files), nullptr));
  tensors.push_back(BlobTensor(kSourceObject, DType::kString, {ids.size()}, std::move(objects), nullptr));
  tensors.push_back(IntegerTensor(kSourceRow, {ids.size()}, std::move(rows)));
}

}  // namespace

absl::StatusOr<std::vector<TensorPlace>> Collate(Gatherer& gatherer, const BatchPlan& plan,
                                                 absl::FunctionRef<std::byte*(uint64_t size)> allocate) {
  const ResolvedView& view = gatherer.view();
  const std::vector<Track>& tracks = gatherer.tracks();
  const auto plan_of = [&](size_t track) -> const FieldPlan& {
    return plan.fields[tracks[track].view - view.fields().data()];
  };

  // Fields that need more than copying are read first, since their sizes may depend on what they hold.
  std::vector<Buffer> stored(tracks.size());
  for (size_t t = 0; t < tracks.size(); ++t) {
    if (IsReadInPlace(*tracks[t].view)) continue;
    stored[t] = Buffer(gatherer.Size(t, plan_of(t).pieces));
    gatherer.Add(t, plan_of(t).pieces, stored[t].data());
  }
  SF_RETURN_IF_ERROR(gatherer.Run());
  const TextArena texts = gatherer.TakeArena();

  std::vector<PendingTensor> tensors;
  std::vector<TensorPlace> places;
  std::vector<std::pair<size_t, size_t>> in_place;  // Tracks, and their tensors.
  std::byte* batch = nullptr;
  for (size_t t = 0; t < tracks.size(); ++t) {
    const ViewField& field = *tracks[t].view;
    if (tracks[t].field != field.field) continue;
    if (!IsReadInPlace(field)) {
      Buffer indices = field.field->sparse_indices == nullptr ? Buffer() : std::move(stored[t + 1]);
      SF_ASSIGN_OR_RETURN(FieldValues values, ExtractValues(gatherer.machinery(), field, plan_of(t), plan.ids,
                                                            std::move(stored[t]), std::move(indices)));
      AddFieldTensors(field, std::move(values), tensors);
      continue;
    }
    std::vector<uint64_t> shape = BatchShape(field, plan.ids.size(), SampleShape(field, {}));
    const size_t number = tensors.size();
    in_place.emplace_back(t, number);
    tensors.push_back({field.name, field.dtype, shape, SaturatingProduct(shape, DTypeSize(field.dtype)), nullptr});
    if (field.mask || field.positions) {
      AddTokenTensors(
          field, std::vector(plan.ids.size(), shape.back()), shape,
          [&, number] { return batch + places[number].offset; }, tensors);
    }
  }
  AddLayoutTensors(view, plan.ids, tensors);

  uint64_t size = 0;
  for (PendingTensor& tensor : tensors) {
    places.push_back(
        {view.FinalName(std::move(tensor.name)), tensor.dtype, std::move(tensor.shape), size, tensor.size});
    size += RoundUp(tensor.size, Buffer::kAlignment);
  }
  batch = allocate(size);
  for (const auto& [track, tensor] : in_place) {
    gatherer.Add(track, plan_of(track).pieces, batch + places[tensor].offset);
  }
  SF_RETURN_IF_ERROR(gatherer.Run());
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::byte* const out = batch + places[i].offset;
    if (tensors[i].write != nullptr) tensors[i].write(out);
    std::fill(out + places[i].size, out + RoundUp(places[i].size, Buffer::kAlignment), std::byte{0});
  }
  return places;
}

uint64_t LargestBatchBytes(const ResolvedView& view, uint64_t samples) {
  constexpr uint64_t kMostTensorsAField = 4;
  return SaturatingAdd(SaturatingMultiply(view.batch_bytes(), samples),
                       (view.fields().size() + 1) * kMostTensorsAField * Buffer::kAlignment);
}

uint64_t CollationBytes(const ResolvedView& view, uint64_t samples) {
  return SaturatingMultiply(SaturatingAdd(view.working_bytes(), BatchPlan::BytesPerSample(view)), samples);
}

}  // namespace shardfeed::server
