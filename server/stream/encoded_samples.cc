#include "server/stream/encoded_samples.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "common/status.h"
#include "server/base/damage.h"
#include "server/batch/batch_plan.h"
#include "server/batch/encoding.h"
#include "server/batch/gatherer.h"
#include "server/stream/bad_samples.h"
#include "server/stream/request.h"

namespace shardfeed::server {
namespace {

// The texts, the request that holds them, and the answer.
constexpr uint64_t kBytesForEncoder = 8 * kTextAtOnce;

size_t EncodersAtOnce(const Resources& resources) {
  return std::clamp<uint64_t>(resources.budget.total() / 16 / kBytesForEncoder, 1, resources.threads.size() + 1);
}

}  // namespace

class EncodedSamples::Maker {
 public:
  explicit Maker(const Job& job)
      : job_(job),
        fields_(job.policy.fields()),
        writer_(job.selection.lead().dataset().cache(), {}, TableBytesWriter::Keep::kNever) {}

  absl::StatusOr<EncodedSamples> Run(std::vector<uint64_t> ids) && {
    std::ranges::sort(ids);  // So that neighbours are read together.
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    const std::vector<std::span<const uint64_t>> portions = Divide(ids);
    std::atomic<size_t> next = 0;
    SF_RETURN_IF_ERROR(
        job_.resources.threads.ForEach(std::min(portions.size(), EncodersAtOnce(job_.resources)), [&](size_t) {
          absl::Status status;
          std::optional<Gatherer> gatherer;
          for (size_t i = next++; i < portions.size() && status.ok(); i = next++) {
            status = Encode(portions[i], gatherer);
          }
          if (!status.ok()) next = portions.size();
          return status;
        }));
    made_.ids_ = Table<int32_t>(writer_.Finish());
    return std::move(made_);
  }

 private:
  // Into runs of one source's samples.
  std::vector<std::span<const uint64_t>> Divide(std::span<const uint64_t> ids) const {
    constexpr uint64_t kBesideText = 256;
    std::vector<std::span<const uint64_t>> portions;
    for (const auto& [name, view, first_id] : job_.selection.sources) {
      std::span<const uint64_t> own(std::ranges::lower_bound(ids, first_id),
                                    std::ranges::lower_bound(ids, first_id + view->samples().layout().samples()));
      uint64_t bytes = 0;
      for (const size_t field : fields_) {
        bytes += view->fields()[field].encoder == nullptr ? 0 : view->fields()[field].field->mean_length + kBesideText;
      }
      for (; bytes > 0 && !own.empty(); own = own.subspan(portions.back().size())) {
        portions.push_back(own.first(std::clamp<uint64_t>(kTextAtOnce / bytes, 1, own.size())));
      }
    }
    return portions;
  }

  bool IsWanted() {
    std::lock_guard lock(mutex_);
    return job_.is_wanted();
  }

  absl::Status Encode(std::span<const uint64_t> ids, std::optional<Gatherer>& gatherer) {
    if (!IsWanted()) return ClientLeft();
    const size_t number = job_.selection.SourceOf(ids[0]);
    const Selection::Source& source = job_.selection.sources[number];
    if (!gatherer || &gatherer->view() != source.view.get()) {
      gatherer.emplace(job_.resources, source.view).SetMeter(job_.meters.empty() ? nullptr : job_.meters[number]);
    }
    SF_ASSIGN_OR_RETURN(
        const std::vector<absl::Status> faults, FindFaults(ids.size(), [&](std::span<const size_t> some) {
          BatchRoom room(job_.resources, kBytesForEncoder);
          return room.Run([&] { return EncodeSound(source, ids.subspan(some[0], some.size()), *gatherer, room); },
                          [this] { return IsWanted(); });
        }));
    std::lock_guard lock(mutex_);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!faults[i].ok()) made_.faults_[ids[i]] = faults[i];
    }
    return absl::OkStatus();
  }

  // It keeps nothing unless all can be read.
  absl::Status EncodeSound(const Selection::Source& source, std::span<const uint64_t> ids, Gatherer& gatherer,
                           BatchRoom& room) {
    std::vector<uint64_t> own(ids.begin(), ids.end());
    for (uint64_t& id : own) id -= source.first_id;
    const BatchPlan plan(*source.view, own);
    std::vector<IdRows> rows(fields_.size(), {.starts = std::vector<uint64_t>(ids.size() + 1)});
    for (size_t f = 0; f < fields_.size(); ++f) {
      const ViewField& field = source.view->fields()[fields_[f]];
      if (field.encoder == nullptr) continue;
      const FieldPlan& pieces = plan.fields[fields_[f]];
      Buffer stored(gatherer.Size(gatherer.TrackOf(fields_[f]), pieces.pieces));
      gatherer.Add(gatherer.TrackOf(fields_[f]), pieces.pieces, stored.data());
      SF_RETURN_IF_ERROR(gatherer.Run(room));
      const Arena viewed = gatherer.TakeArena();
      SF_ASSIGN_OR_RETURN(const FieldValues texts,
                          ExtractTexts(job_.resources, room, field, pieces, own, std::move(stored)));
      SF_ASSIGN_OR_RETURN(rows[f], EncodeTexts(job_.resources.threads, room, field, texts.blobs));
    }

    std::lock_guard lock(mutex_);
    const size_t first = made_.runs_.size();
    made_.runs_.resize(first + ids.size() * fields_.size());
    for (size_t f = 0; f < fields_.size(); ++f) {
      for (size_t i = 0; i < ids.size(); ++i) {
        made_.firsts_[ids[i]] = first + i * fields_.size();
        made_.runs_[first + i * fields_.size() + f] = {written_ + rows[f].starts[i], rows[f].Row(i).size()};
      }
      for (const auto& [row, fault] : rows[f].faults) {
        made_.faults_[ids[row]] = EncodingFault(source.view->fields()[fields_[f]], own[row], fault);
      }
      writer_.Append({reinterpret_cast<const char*>(rows[f].ids.data()), rows[f].ids.size() * sizeof(int32_t)});
      written_ += rows[f].ids.size();
    }
    return absl::OkStatus();
  }

  const Job& job_;
  const std::vector<size_t>& fields_;
  std::mutex mutex_;
  TableBytesWriter writer_;
  uint64_t written_ = 0;
  EncodedSamples made_;
};

uint64_t EncodedSamples::WorkingBytes(const Resources& resources) {
  return EncodersAtOnce(resources) * kBytesForEncoder;
}

absl::StatusOr<EncodedSamples> EncodedSamples::Make(const Job& job, std::vector<uint64_t> ids) {
  return Maker(job).Run(std::move(ids));
}

absl::Status EncodedSamples::Measure(const Selection& selection, const LengthPolicy& policy, uint64_t id,
                                     std::span<uint64_t> lengths, std::vector<Piece>& scratch) const {
  if (const auto fault = faults_.find(id); fault != faults_.end()) return fault->second;
  const auto& [name, view, first_id] = selection.sources[selection.SourceOf(id)];
  for (size_t f = 0; f < lengths.size(); ++f) {
    const size_t field = policy.fields()[f];
    if (!view->HasLength(field, id - first_id, scratch)) return MarkLasting(view->DamageToLengths(field));
    lengths[f] =
        view->fields()[field].encoder != nullptr ? Row(id, f).size() : view->LengthOf(field, id - first_id, scratch);
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
