#include "server/batch/collator.h"

#include <algorithm>
#include <map>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/batch/labels.h"
#include "server/batch/long_rows.h"
#include "server/batch/packed_tensors.h"
#include "server/batch/picture_batch.h"
#include "server/batch/value_edits.h"

namespace shardfeed::server {
namespace {

using Part = BatchParts::Part;

class Collator {
 public:
  Collator(const BatchParts& batch, BatchRoom& room)
      : batch_(batch), room_(room), view_(batch.parts[0].gatherer->view()) {}

  absl::StatusOr<std::vector<TensorPlace>> Run(absl::FunctionRef<std::byte*(uint64_t size)> allocate) && {
    if (!batch_.is_blank) SF_RETURN_IF_ERROR(ReadStored());
    for (size_t f = 0; f < view_.fields().size(); ++f) {
      if (IsInPlace(f)) {
        AddInPlace(f);
      } else {
        SF_RETURN_IF_ERROR(view_.fields()[f].pictures != nullptr ? AddPictures(f) : AddExtracted(f));
      }
    }
    AddLayoutTensors();
    if (batch_.packed != nullptr) AddSegmentTensors(*batch_.packed, tensors_);

    uint64_t size = 0;
    for (PendingTensor& tensor : tensors_) {
      places_.push_back(
          {view_.FinalName(std::move(tensor.name)), tensor.dtype, std::move(tensor.shape), size, tensor.size});
      size = SaturatingAdd(size, RoundUp(std::min(tensor.size, kMaxArrayBytes), Buffer::kAlignment));
    }
    SF_RETURN_IF_ERROR(room_.Charge(size));
    out_ = allocate(size);
    SF_RETURN_IF_ERROR(ReadInPlace());
    for (const auto& [pictures, tensor] : pictures_) {
      SF_RETURN_IF_ERROR(pictures.Render(resources().threads, out_ + places_[tensor].offset));
    }
    for (size_t i = 0; i < tensors_.size(); ++i) {
      std::byte* const out = out_ + places_[i].offset;
      if (tensors_[i].write != nullptr) tensors_[i].write(out);
      std::fill(out + places_[i].size, out + RoundUp(places_[i].size, Buffer::kAlignment), std::byte{0});
    }
    return std::move(places_);
  }

 private:
  // Calls visit(its part, its place in that) for each sample.
  template <typename Visit>
  void ForEachSample(Visit visit) const {
    std::vector<size_t> next(batch_.parts.size());
    for (size_t i = 0; i < batch_.samples(); ++i) {
      const size_t part = batch_.PartOf(i);
      visit(batch_.parts[part], next[part]++);
    }
  }

  bool IsInPlace(size_t field) const {
    return !batch_.is_blank && std::all_of(batch_.parts.begin(), batch_.parts.end(), [field](const Part& part) {
      return IsReadInPlace(part.gatherer->view().fields()[field]);
    });
  }

  // Fields that need more than copying are read first, since their sizes may depend on what they hold.
  absl::Status ReadStored() {
    for (const auto& [gatherer, plan] : batch_.parts) {
      std::vector<Buffer>& stored = stored_.emplace_back(gatherer->tracks().size());
      for (size_t t = 0; t < stored.size(); ++t) {
        const size_t field = gatherer->tracks()[t].view - gatherer->view().fields().data();
        if (IsInPlace(field)) continue;
        const uint64_t size = gatherer->Size(t, plan.fields[field].pieces);
        SF_RETURN_IF_ERROR(room_.Charge(size));
        stored[t] = Buffer(size);
      }
      for (size_t t = 0; t < stored.size(); ++t) {
        const size_t field = gatherer->tracks()[t].view - gatherer->view().fields().data();
        if (stored[t].data() != nullptr) gatherer->Add(t, plan.fields[field].pieces, stored[t].data());
      }
      SF_RETURN_IF_ERROR(gatherer->Run(room_));
      viewed_.Take(gatherer->TakeArena());
    }
    return absl::OkStatus();
  }

  const Resources& resources() const { return batch_.parts[0].gatherer->resources(); }

  // By part, or none if the batch is blank.
  absl::StatusOr<std::vector<FieldValues>> Extract(size_t f) {
    std::vector<FieldValues> parts;
    for (size_t p = 0; p < batch_.parts.size() && !batch_.is_blank; ++p) {
      const auto& [gatherer, plan] = batch_.parts[p];
      const ViewField& field = gatherer->view().fields()[f];
      const size_t track = gatherer->TrackOf(f);
      Buffer indices = field.field->sparse_indices == nullptr ? Buffer() : std::move(stored_[p][track + 1]);
      Buffer& stored = stored_[p][track];
      SF_ASSIGN_OR_RETURN(FieldValues values, plan.fields[f].long_rows.empty()
                                                  ? ExtractValues(gatherer->resources(), room_, field, plan.fields[f],
                                                                  plan.ids, std::move(stored), std::move(indices))
                                                  : ExtractWithLongRows(gatherer->resources(), room_, field,
                                                                        plan.fields[f], plan.ids, std::move(stored)));
      const std::vector<server::Run>& cuts = plan.fields[f].cuts;
      parts.push_back(cuts.empty() ? std::move(values) : CutValues(field, std::move(values), cuts));
    }
    return parts;
  }

  absl::Status AddPictures(size_t f) {
    SF_ASSIGN_OR_RETURN(std::vector<FieldValues> values, Extract(f));
    std::vector<PictureBatch::Part> parts;
    for (size_t p = 0; p < values.size(); ++p) {
      const ResolvedView& view = batch_.parts[p].gatherer->view();
      parts.push_back({&view, &view.fields()[f], batch_.parts[p].plan.ids, std::move(values[p])});
    }
    SF_ASSIGN_OR_RETURN(PictureBatch pictures, PictureBatch::Plan(view_.fields()[f], std::move(parts), batch_.part_of,
                                                                  batch_.seeds, resources(), room_));
    pictures_.emplace_back(std::move(pictures), tensors_.size()).first.AddTensors(tensors_);
    return absl::OkStatus();
  }

  absl::Status AddExtracted(size_t f) {
    const ViewField& field = view_.fields()[f];
    SF_ASSIGN_OR_RETURN(std::vector<FieldValues> parts, Extract(f));
    if (batch_.is_blank) parts.push_back(BlankValues(field, batch_.samples()));
    FieldValues values = parts.size() == 1 ? std::move(parts[0]) : JoinValues(field, std::move(parts), batch_.part_of);
    const bool is_first_ragged = !field.RaggedDimensions().empty() && !std::exchange(has_ragged_, true);
    if (is_first_ragged && batch_.lengths != nullptr) NoteLengths(field, values);
    std::optional<FieldValues> mask;
    std::optional<FieldValues> labels;
    if (field.assistant_mask != nullptr) mask = AssistantValues(values);
    if (field.labels != nullptr) {
      SF_RETURN_IF_ERROR(room_.Charge(values.numbers.size() / DTypeSize(field.dtype) * sizeof(int64_t)));
      SF_ASSIGN_OR_RETURN(labels, LabelValues(field, values, batch_.valid, batch_.packed));
    }
    AddValues(field, std::move(values), is_first_ragged, tensors_);
    if (mask) AddBeside(*field.assistant_mask, *std::move(mask));
    if (labels) AddBeside(*field.labels, *std::move(labels));
    return absl::OkStatus();
  }

  void AddValues(const ViewField& field, FieldValues values, bool has_end_token,
                 std::vector<PendingTensor>& tensors) const {
    if (batch_.packed == nullptr || field.RaggedDimensions().empty()) {
      return AddFieldTensors(field, std::move(values), tensors);
    }
    tensors.push_back(PackedTensor(field, std::move(values), *batch_.packed,
                                   has_end_token ? batch_.packed->end_token : std::nullopt));
  }

  // It has no lengths of its own.
  void AddBeside(const ViewField& added, FieldValues values) {
    std::vector<PendingTensor> tensors;
    AddValues(added, std::move(values), false, tensors);
    tensors_.push_back(std::move(tensors[0]));
  }

  void NoteLengths(const ViewField& field, const FieldValues& values) const {
    const size_t dimension = field.RaggedDimensions()[0];
    batch_.lengths->clear();
    if (batch_.packed != nullptr) *batch_.lengths = SegmentLengths(*batch_.packed);
    for (size_t i = 0; i < values.samples && batch_.packed == nullptr && dimension < values.rank; ++i) {
      batch_.lengths->push_back(values.ShapeOf(i)[dimension]);
    }
  }

  void AddInPlace(size_t f) {
    const ViewField& field = view_.fields()[f];
    std::vector<uint64_t> shape = BatchShape(field, batch_.samples(), SampleShape(field, {}));
    const size_t number = tensors_.size();
    in_place_.emplace_back(f, number);
    tensors_.push_back({field.name, field.dtype, shape, SaturatingProduct(shape, DTypeSize(field.dtype)), nullptr});
    if (!field.mask && !field.positions) return;
    AddTokenTensors(
        field, std::vector(batch_.samples(), shape.back()), shape,
        [this, number] { return out_ + places_[number].offset; }, tensors_);
  }

  absl::Status ReadInPlace() {
    for (const auto& [field, tensor] : in_place_) {
      std::byte* out = out_ + places_[tensor].offset;
      if (const auto& [gatherer, plan] = batch_.parts[0]; batch_.parts.size() == 1) {
        gatherer->Add(gatherer->TrackOf(field), plan.fields[field].pieces, out);
        continue;
      }
      ForEachSample([&, f = field, size = places_[tensor].size / batch_.samples()](const Part& part, size_t i) {
        part.gatherer->Add(part.gatherer->TrackOf(f), part.plan.fields[f].Of(i), std::exchange(out, out + size));
      });
    }
    for (const Part& part : batch_.parts) SF_RETURN_IF_ERROR(part.gatherer->Run(room_));
    return absl::OkStatus();
  }

  void AddLayoutTensors() {
    const uint64_t samples = batch_.samples();
    if (view_.has_window_mask()) {
      const uint64_t length = view_.samples().windows()->shape().length;
      tensors_.push_back(
          {kWindowMask, DType::kBool, {samples, length}, samples * length, [this, length](std::byte* out) {
             ForEachSample([&](const Part& part, size_t i) {
               bool* const mask = reinterpret_cast<bool*>(std::exchange(out, out + length));
               part.gatherer->view().samples().windows()->FillMask(part.plan.ids[i], {mask, length});
             });
           }});
    }
    if (!view_.has_sources()) return;
    std::vector<absl::string_view> datasets;
    std::vector<absl::string_view> files;
    std::vector<absl::string_view> objects;
    std::vector<uint64_t> rows;
    ForEachSample([&](const Part& part, size_t i) {
      const ResolvedView& view = part.gatherer->view();
      const SampleLocation source = view.samples().layout().SourceOf(part.plan.ids[i]);
      datasets.emplace_back(view.dataset().config().name);
      files.push_back(view.dataset().FileOf(source.object));
      objects.emplace_back(view.dataset().PathOf(source));
      rows.push_back(view.dataset().ShardOf(source.object).SourceRow(source.row));
    });
    if (view_.is_mixed()) {
      tensors_.push_back(BlobTensor(kSourceDataset, DType::kString, {samples}, std::move(datasets), nullptr));
    }
    tensors_.push_back(BlobTensor(kSourceFile, DType::kString, {samples}, std::move(files), nullptr));
    tensors_.push_back(BlobTensor(kSourceObject, DType::kString, {samples}, std::move(objects), nullptr));
    tensors_.push_back(IntegerTensor(kSourceRow, {samples}, std::move(rows)));
  }

  const BatchParts& batch_;
  BatchRoom& room_;
  const ResolvedView& view_;
  std::vector<std::vector<Buffer>> stored_;  // By part and track.
  Arena viewed_;
  std::vector<PendingTensor> tensors_;
  std::vector<TensorPlace> places_;
  std::vector<std::pair<size_t, size_t>> in_place_;        // Fields, and their tensors.
  std::vector<std::pair<PictureBatch, size_t>> pictures_;  // Likewise.
  std::byte* out_ = nullptr;
  bool has_ragged_ = false;
};

}  // namespace

BatchParts BatchParts::Sort(const Selection& selection, std::span<const uint64_t> ids,
                            absl::FunctionRef<Gatherer&(size_t source)> gatherer_of) {
  BatchParts batch;
  if (selection.sources.size() == 1) {
    Gatherer& gatherer = gatherer_of(0);
    batch.parts.push_back({&gatherer, BatchPlan(gatherer.view(), {ids.begin(), ids.end()})});
    return batch;
  }
  std::map<size_t, uint32_t> numbers;
  std::vector<std::pair<size_t, std::vector<uint64_t>>> own;
  for (const uint64_t id : ids) {
    const size_t source = selection.SourceOf(id);
    const auto [number, is_new] = numbers.try_emplace(source, own.size());
    if (is_new) own.push_back({source, {}});
    own[batch.part_of.emplace_back(number->second)].second.push_back(id - selection.sources[source].first_id);
  }
  for (auto& [source, own_ids] : own) {
    Gatherer& gatherer = gatherer_of(source);
    batch.parts.push_back({&gatherer, BatchPlan(gatherer.view(), std::move(own_ids))});
  }
  return batch;
}

absl::StatusOr<std::vector<TensorPlace>> Collate(const BatchParts& batch, BatchRoom& room,
                                                 absl::FunctionRef<std::byte*(uint64_t size)> allocate) {
  return Collator(batch, room).Run(allocate);
}

}  // namespace shardfeed::server
