#include "server/stream/feed.h"

#include <thread>

#include "absl/strings/str_format.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/base/weak_map.h"

namespace shardfeed::server {
namespace {

using Clock = StreamRecord::Clock;

// How often a waiting handler looks whether its client is still there.
constexpr std::chrono::milliseconds kPoll(50);

constexpr uint64_t kOpenEndedEpochs = uint64_t{1} << 32;

absl::Status ClientLeft() { return absl::CancelledError("the client left"); }

absl::Status InDataset(const std::string& name, const absl::Status& status) {
  return absl::IsCancelled(status) ? status : About(absl::StrCat("dataset ", Quoted(name)), status);
}

absl::Status CheckWorker(const StreamRequest& request) {
  if (request.num_workers == 0) return InvalidArgument("the number of workers is 0; set --num-workers to 1 or more");
  if (request.worker_id < request.num_workers) return absl::OkStatus();
  return InvalidArgument("worker ", request.worker_id, " is out of range for ", CountOf(request.num_workers, "worker"),
                         "; set --worker-id from 0 to ", request.num_workers - 1, ", or raise --num-workers");
}

std::string ThrashingWarning(double decodes_per_chunk, Shuffle shuffle) {
  return absl::StrFormat(
      "each chunk is being decoded %.1f times an epoch, because the cache can't keep what is in use; %s, or raise "
      "--memory",
      decodes_per_chunk,
      shuffle == Shuffle::kBlock ? "keep the ranks in step, lower --shuffle-bytes" : "use --shuffle block");
}

bool SendWarnings(StreamRecord& record, Sink& sink) {
  const std::vector<std::string> warnings = record.TakeWarnings();
  return std::all_of(warnings.begin(), warnings.end(), [&](const std::string& text) { return sink.Warn(text); });
}

}  // namespace

struct Feed::Session {
  std::unique_ptr<Shares::Seat> seat;
  JobKey key;
  JobSettings settings;
  StreamStart start;
  std::shared_ptr<StreamRecord> record;  // Set once it has been accepted.
  std::unique_ptr<Producer> producer;    // Null if there are no batches.
};

absl::StatusOr<std::shared_ptr<const ResolvedView>> Feed::Resolve(const std::string& name, const View& view,
                                                                  const Asker& asker, Sink& sink) {
  Clock::time_point next_notice = Clock::now() + std::chrono::seconds(2);
  const auto is_abandoned = [&] {
    if (Clock::now() < next_notice) return !sink.IsOpen();
    next_notice += std::chrono::seconds(15);
    const std::vector<Catalog::Listing> all = catalog_.List();
    const auto listing =
        std::find_if(all.begin(), all.end(), [&](const Catalog::Listing& other) { return other.name == name; });
    return listing != all.end() &&
           !sink.Warn(absl::StrCat("waiting for dataset ", Quoted(name), " to be indexed: ", listing->progress));
  };
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const Dataset> dataset, catalog_.Find(name, is_abandoned, asker.caller));
  absl::StatusOr<std::shared_ptr<const ResolvedView>> resolved = ResolvedView::Resolve(std::move(dataset), view);
  if (!resolved.ok()) return InDataset(name, resolved.status());
  if (!asker.identity || asker.identity == (*resolved)->Identity()) return resolved;
  return InDataset(name, FailedPrecondition("it has other data or fields here than the client began with; give all "
                                            "replicas the same files and configuration, or start the client again"));
}

absl::Status Feed::Stream(const StreamRequest& request, Sink& sink) {
  SF_RETURN_IF_ERROR(request.sharding.Validate());
  SF_RETURN_IF_ERROR(CheckWorker(request));
  Session session;
  SF_ASSIGN_OR_RETURN(session.seat, shares_.Enter({request.asker.caller.token, request.job, request.run}));
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ResolvedView> view,
                      Resolve(request.dataset, request.view, request.asker, sink));
  absl::Status status = Open(request, view, sink.SharesMemory(), session);
  if (status.ok()) status = Pump(session, sink);
  if (request.open_ended && absl::IsCancelled(status) && session.record != nullptr && session.record->IsAtEpochEnd()) {
    status = absl::OkStatus();
  }
  if (session.record != nullptr) session.record->End(status, Clock::now());
  return InDataset(request.dataset, status);
}

absl::Status Feed::Open(const StreamRequest& request, const std::shared_ptr<const ResolvedView>& view,
                        bool shares_memory, Session& session) {
  OrderDefaults defaults{view->samples().size(), view->samples().hashes(), view->dataset().config().shuffle};
  defaults.hashes[OrderInput::kFingerprint] = view->dataset().fingerprint();
  SF_ASSIGN_OR_RETURN(const Origin origin, ResolveOrigin(request.order, defaults));
  const Sharding& sharding = request.sharding;
  const Extent extent{origin.state.cursor, request.open_ended ? kOpenEndedEpochs : request.epochs,
                      request.skip_steps.value_or(request.worker_id), request.num_workers, request.max_batches};
  SF_ASSIGN_OR_RETURN(const Schedule schedule,
                      Schedule::Create(origin.spec.range.count, origin.spec.settings.lanes, sharding, extent));

  session.key = {request.job,         request.run,         request.dataset,
                 request.view.subset, origin.state.hashes, request.asker.caller.token};
  session.settings = {origin.spec, sharding.world_size, sharding.batch_size, sharding.tail};
  StreamStatus place{sharding.rank, request.worker_id, request.num_workers, request.peer, origin.state.cursor.epoch};
  place.reads_remote_files = view->dataset().prefetch_room() > 0;
  const auto record = std::make_shared<StreamRecord>(std::move(place), schedule, request.client_reports,
                                                     registry_.TrafficOf(request.dataset), Clock::now());
  session.start = {0, origin.state, schedule.batches(), schedule.steps_per_epoch(), schedule.steps_in_first_epoch()};
  session.start.identity = view->Identity();
  if (request.max_batches == 0) {  // It only asks about the order, so it is no part of a job.
    session.record = record;
    return absl::OkStatus();
  }
  // The streams that it differs from may be those of an earlier loader, whose end is on its way here.
  const Clock::time_point patience = Clock::now() + std::chrono::milliseconds(500);
  absl::StatusOr<uint64_t> id = registry_.Add(session.key, session.settings, record, Clock::now());
  for (; !id.ok() && Clock::now() < patience; id = registry_.Add(session.key, session.settings, record, Clock::now())) {
    std::this_thread::sleep_for(kPoll);
  }
  SF_RETURN_IF_ERROR(id.status());
  session.record = record;
  session.start.id = *id;
  if (schedule.batches() == 0) return absl::OkStatus();

  std::shared_ptr<SharedOrder> order = ShareOrder(view, origin.spec);
  if (const std::optional<std::string> warning = PoorMixingWarning(origin.spec, order->blocks())) {
    registry_.Warn(session.key, session.settings, "mixing", *warning);
  }
  StreamContext context{origin.state,      request.order.state.has_value(),
                        std::nullopt,      record,
                        shares_memory,     SaturatingMultiply(sharding.world_size, request.num_workers),
                        session.seat.get()};
  if (sharding.world_size > 1 || request.num_workers > 1) {
    context.team = StableHash().AddText(session.key.token).AddText(request.job).AddText(request.run).value();
  }
  SF_ASSIGN_OR_RETURN(session.producer,
                      Producer::Start(machinery_, admission_, view, std::move(order), schedule, std::move(context)));
  session.start.slots = session.producer->shared_slots();
  if (session.start.slots != nullptr) record->NoteSharedMemory();
  return absl::OkStatus();
}

std::shared_ptr<SharedOrder> Feed::ShareOrder(const std::shared_ptr<const ResolvedView>& view, const OrderSpec& spec) {
  std::lock_guard lock(mutex_);
  return FindOrMake(orders_, {&view->samples(), spec}, [&] { return std::make_shared<SharedOrder>(view, spec); });
}

absl::Status Feed::Pump(Session& session, Sink& sink) {
  StreamRecord& record = *session.record;
  if (!sink.Start(session.start)) return ClientLeft();
  bool warned_of_thrashing = false;
  for (uint64_t sent = 0; sent < session.start.batches;) {
    record.SetPhase(StreamRecord::Phase::kAwaitingBatch, Clock::now());
    const std::optional<absl::StatusOr<ReadyBatch>> next = session.producer->Next(kPoll);
    if (!next && !sink.IsOpen()) return ClientLeft();
    if (!next) continue;
    if (!next->ok()) return next->status();
    const ReadyBatch& batch = **next;
    if (batch.decodes_per_chunk > kMostDecodesPerChunk && !std::exchange(warned_of_thrashing, true)) {
      registry_.Warn(session.key, session.settings, "thrashing",
                     ThrashingWarning(batch.decodes_per_chunk, session.settings.order.settings.shuffle));
    }
    record.SetPhase(StreamRecord::Phase::kSending, Clock::now());
    if (!SendWarnings(record, sink) || !sink.Send(batch)) return ClientLeft();
    record.NoteSent(batch.ids.size(), batch.size, batch.decodes_per_chunk);
    ++sent;
  }
  session.producer.reset();

  // The client may hold many batches that the trainer has yet to take. Until it has, the stream is live.
  while (!record.WaitUntilConsumed(kPoll)) {
    if (!sink.IsOpen() || !SendWarnings(record, sink)) {
      return record.WaitUntilConsumed(std::chrono::milliseconds(0)) ? absl::OkStatus() : ClientLeft();
    }
  }
  return absl::OkStatus();
}

absl::Status Feed::Fetch(FetchRequest request, Sink& sink) {
  if (const uint64_t most = shares_.limits().fetch_ids; request.ids.size() > most) {
    return ResourceExhausted("it asks for ", CountOf(request.ids.size(), "id"), ", over the limit of ",
                             FormatCount(most), "; ask for fewer at once, or raise limits.fetch_ids");
  }
  SF_ASSIGN_OR_RETURN(const std::unique_ptr<Shares::Seat> seat, shares_.Enter({request.asker.caller.token}));
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ResolvedView> view,
                      Resolve(request.dataset, request.view, request.asker, sink));
  return InDataset(request.dataset, FetchFrom(view, request, *seat, sink));
}

absl::Status Feed::FetchFrom(const std::shared_ptr<const ResolvedView>& view, FetchRequest& request, Shares::Seat& seat,
                             Sink& sink) {
  const SampleSet& samples = view->samples();
  std::vector<uint64_t>& ids = request.ids;
  if (ids.empty()) return InvalidArgument("no ids are given; give at least one");
  for (uint64_t& id : ids) {
    if (request.within_subset && id >= samples.size()) {
      return absl::OutOfRangeError(absl::StrCat("there is no sample ", id, "; give indexes below ", samples.size()));
    }
    if (request.within_subset) id = samples.IdAt(id);
    if (samples.Contains(id)) continue;
    return absl::OutOfRangeError(
        id < samples.layout().samples()
            ? absl::StrCat("sample ", id, " is not in the subset; remove --subset, or give ids that are in it")
            : absl::StrCat("there is no sample ", id, "; give ids below ", samples.layout().samples()));
  }
  const std::shared_ptr<SharedOrder> order = ShareOrder(view, {{0, samples.size()}, 0, {Shuffle::kNone}});
  MemoryNeed need{ids.size(), SaturatingAdd(LargestBatchBytes(*view, ids.size()), CollationBytes(*view, ids.size()))};
  need.largest_batch = LargestBatchBytes(*view, ids.size());
  Gatherer gatherer(machinery_, view);
  std::vector<std::shared_ptr<TrackRoom>> rooms;
  for (const Track& track : gatherer.tracks()) need.rooms.push_back(rooms.emplace_back(order->RoomOf(track)).get());
  SF_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation, admission_.Admit(need));

  SF_RETURN_IF_ERROR(seat.Charge(need));
  const auto queue = std::make_shared<BatchQueue>(BatchQueue::Room{1, std::move(reservation)});
  const Step step{.samples = ids.size(), .valid = ids.size()};
  std::unique_lock turn(seat);
  SF_ASSIGN_OR_RETURN(const ReadyBatch batch, queue->Fill(gatherer, step, BatchPlan(*view, std::move(ids))));
  turn.unlock();
  registry_.TrafficOf(request.dataset).Add(batch.ids.size(), batch.size);
  return sink.Send(batch) ? absl::OkStatus() : ClientLeft();
}

}  // namespace shardfeed::server
