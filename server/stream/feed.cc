#include "server/stream/feed.h"

#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/stream/producer.h"

namespace shardfeed::server {
namespace {

using Clock = StreamRecord::Clock;

// How often a waiting handler looks whether its client is still there.
constexpr std::chrono::milliseconds kPoll(50);

// With many streams each looks less often, or the looking would take a good part of a core.
std::chrono::milliseconds PollAmong(uint64_t streams) {
  return std::clamp(std::chrono::milliseconds(streams), kPoll, 5 * kPoll);
}

absl::Status In(const Selection& selection, const absl::Status& status) {
  return absl::IsCancelled(status) ? status : About(selection.Subject(), status);
}

// The id of the sample at a place among the view's, or else the id itself once it is checked.
absl::StatusOr<uint64_t> ResolveId(const Selection& selection, uint64_t number, bool is_place) {
  if (is_place) {
    uint64_t place = number;
    for (const auto& [name, view, first_id] : selection.sources) {
      if (place < view->samples().size()) return first_id + view->samples().IdAt(place);
      place -= view->samples().size();
    }
    return absl::OutOfRangeError(
        absl::StrCat("there is no sample ", number, "; give indexes below ", selection.samples()));
  }
  const auto& [name, view, first_id] = selection.sources[selection.SourceOf(number)];
  if (view->samples().Contains(number - first_id)) return number;
  const uint64_t end = first_id + view->samples().layout().samples();
  return absl::OutOfRangeError(
      number < end
          ? absl::StrCat("sample ", number, " is not in the subset; remove --subset, or give ids that are in it")
          : absl::StrCat("there is no sample ", number, "; give ids below ", end));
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
      ShuffleSettings{shuffle}.has_pools() ? "keep the ranks in step, lower --shuffle-bytes" : "use --shuffle block");
}

// The streams that a request differs from may be those of an earlier loader, whose end is on its way here.
template <typename Attempt>
auto WhileOthersLeave(Attempt attempt) {
  constexpr int kAttempts = 40;
  auto result = attempt();
  for (int number = 1; number < kAttempts && !result.ok(); ++number) {
    std::this_thread::sleep_for(kPoll);
    result = attempt();
  }
  return result;
}

bool SendWarnings(StreamRecord& record, Sink& sink) {
  const std::vector<std::string> warnings = record.TakeWarnings();
  return std::all_of(warnings.begin(), warnings.end(), [&](const std::string& text) { return sink.Warn(text); });
}

}  // namespace

struct Feed::Session {
  uint64_t ranks_expected = 0;
  std::unique_ptr<Shares::Seat> seat;
  std::shared_ptr<void> pin;
  bool has_lost_version = false;
  std::string way_to_version;  // A further way out, if the state's version has not been found.
  uint64_t unread_lengths = 0;
  std::vector<std::string> source_names;
  JobKey key;
  JobSettings settings;
  StreamStart start;
  std::shared_ptr<StreamRecord> record;  // Set once it has been accepted.
  std::unique_ptr<Producer> producer;    // Null if there are no batches.
};

absl::StatusOr<Selection> Feed::Resolve(const std::string& dataset, const View& view, const Asker& asker, Sink& sink,
                                        const Batching& batching, VersionQuery* query) {
  Clock::time_point next_notice = Clock::now() + std::chrono::seconds(2);
  const auto is_abandoned = [&](const std::string& name) {
    if (Clock::now() < next_notice) return !sink.IsOpen();
    next_notice += std::chrono::seconds(15);
    const std::vector<Catalog::Listing> all = catalog_.List();
    const auto listing =
        std::find_if(all.begin(), all.end(), [&](const Catalog::Listing& other) { return other.name == name; });
    return listing != all.end() &&
           !sink.Warn(absl::StrCat("waiting for dataset ", Quoted(name), " to be indexed: ", listing->progress));
  };
  VersionQuery own{asker.versions};
  SF_ASSIGN_OR_RETURN(Selection selection, catalog_.Select(dataset, view, batching, asker.caller, is_abandoned,
                                                           query == nullptr ? &own : query));
  if (!asker.identity || asker.identity == selection.Identity()) return selection;
  return In(selection, FailedPrecondition("it has other data or fields here than the client began with; give all "
                                          "replicas the same files and configuration, or start the client again"));
}

// The version is the one that the request names, or else its state's, its run's or the newest.
absl::StatusOr<Selection> Feed::ResolveForRun(const StreamRequest& request, Sink& sink, Session& session) {
  const auto resolve = [&](VersionQuery& query) {
    return Resolve(request.dataset, request.view, request.asker, sink, request.batching, &query);
  };
  const OrderRequest& order = request.order;
  const bool may_change = order.on_change == OnChange::kNextEpoch;
  Pins::Arrival arrival = Pins::Arrival::Of(request);
  const auto drop = [&](const std::vector<uint64_t>& versions) {
    if (pins_.Drop(arrival, versions, true)) return absl::OkStatus();
    return absl::AbortedError(absl::StrCat("dataset ", Quoted(request.dataset),
                                           ": a file has changed since another rank began epoch ", arrival.epoch,
                                           ", so the ranks would read two versions; start them all again"));
  };
  VersionQuery query{request.asker.versions};
  // At an epoch's start, nothing is lost by going on with other files.
  if (State state = order.state ? DecodeState(*order.state).value_or(State()) : State();
      order.state && (state.cursor.position > 0 || (!may_change && order.new_files == NewFiles::kNever))) {
    query.fingerprint = state.hashes[OrderInput::kFingerprint];
  }
  if (!query.versions.empty() || query.fingerprint) {
    absl::StatusOr<Selection> selection = resolve(query);
    if (selection.ok() && !query.is_gone && !arrival.only_asks) {
      const absl::StatusOr<Pins::Hold> hold =
          WhileOthersLeave([&] { return pins_.Enter(arrival, selection->Versions(), true, Clock::now()); });
      SF_RETURN_IF_ERROR(In(*selection, hold.status()));
      session.pin = hold->presence;
    }
    session.way_to_version = query.way_out;
    if (!query.is_gone || !may_change) return selection;
    session.has_lost_version = true;
    SF_RETURN_IF_ERROR(drop(query.versions));
    if (query.fingerprint && arrival.key.epoch) ++*arrival.key.epoch;
  }

  query = {pins_.Find(arrival, Clock::now())};
  absl::StatusOr<Selection> selection = resolve(query);
  if (query.is_gone && may_change) SF_RETURN_IF_ERROR(drop(query.versions));
  session.has_lost_version |= query.is_gone && may_change;
  if (query.is_gone && (may_change || pins_.Drop(arrival, query.versions, false))) selection = resolve(query = {});
  if (!selection.ok() || (arrival.only_asks && !request.pins_version)) return selection;
  SF_ASSIGN_OR_RETURN(const Pins::Hold hold, pins_.Enter(arrival, selection->Versions(), false, Clock::now()));
  session.pin = hold.presence;
  return hold.versions == selection->Versions() ? std::move(selection) : resolve(query = {hold.versions});
}

absl::Status Feed::Stream(const StreamRequest& request, Sink& sink) {
  SF_RETURN_IF_ERROR(request.sharding.Validate());
  SF_RETURN_IF_ERROR(CheckWorker(request));
  const Shares::JobName job{request.asker.caller.token, request.job, request.run};
  const Clock::time_point began = Clock::now() - request.age;
  Session session;
  std::shared_ptr<void> place;
  if (request.max_batches == 0) {
    SF_ASSIGN_OR_RETURN(place, shares_.EnterToAsk(job.token));
  } else {
    SF_ASSIGN_OR_RETURN(place, cancellations_.Enter(
                                   job, began, [&sink] { sink.Cut(); }, Clock::now()));
    SF_ASSIGN_OR_RETURN(session.seat, shares_.Enter(job));
  }
  const CoreMeter::Scope scope(shares_.MeterOf(job.token));
  // A replica that is slow to answer a plain question would be passed over.
  if (request.count_steps && !CoreMeter::WaitForQuota([&sink] { return sink.IsOpen(); })) return ClientLeft();
  SF_ASSIGN_OR_RETURN(const Selection selection, ResolveForRun(request, sink, session));
  absl::Status status = Open(request, selection, sink, session);
  if (absl::IsFailedPrecondition(status) && !session.way_to_version.empty()) {
    status = FailedPrecondition(status.message(), session.way_to_version);
  }
  if (status.ok()) status = Pump(session, {selection, request.max_bad_samples, session.unread_lengths}, sink);
  if (request.open_ended && absl::IsCancelled(status) && session.record != nullptr && session.record->IsAtEpochEnd()) {
    status = absl::OkStatus();
  }
  if (absl::Status cancelled = cancellations_.Check(job, began); !cancelled.ok() && session.seat != nullptr) {
    status = std::move(cancelled);
  }
  session.pin.reset();
  if (session.record != nullptr) session.record->End(status, Clock::now());
  return In(selection, status);
}

absl::Status Feed::Open(const StreamRequest& request, const Selection& selection, Sink& sink, Session& session) {
  SF_ASSIGN_OR_RETURN(Planner::Plan plan, planner_.Open(request, selection, [&sink] { return sink.IsOpen(); }));
  const Origin& origin = plan.outline.origin;
  const Sharding& sharding = request.sharding;
  session.key = {request.job,
                 request.run,
                 selection.name,
                 request.view.subset,
                 origin.state.hashes,
                 request.asker.caller.token,
                 StableHash().AddText(request.view.where).value()};
  session.settings = {origin.spec, sharding.world_size,  sharding.batch_size, sharding.tail, plan.batching,
                      {},          plan.outline.left_out};
  for (const OrderInput input :
       {OrderInput::kSubset, OrderInput::kLengthFilter, OrderInput::kBatching, OrderInput::kMixture,
        OrderInput::kWeights, OrderInput::kUnreadLengths, OrderInput::kWeightValues, OrderInput::kEncoders}) {
    session.settings.hashes.insert(session.key.hashes.extract(input));
  }
  session.key.hashes.erase(OrderInput::kPhases);  // Ranks agree on all of them, wherever each is.
  if (plan.phases_hash != 0) session.settings.hashes[OrderInput::kPhases] = plan.phases_hash;
  for (const Selection::Source& source : selection.sources) session.source_names.push_back(source.name);

  StreamStatus place{sharding.rank, request.worker_id, request.num_workers, request.peer, origin.state.cursor.epoch};
  place.host = request.host;
  place.others_may_be_elsewhere = request.ranks_expected < sharding.world_size && sharding.world_size > 1;
  if (plan.source != nullptr) {
    std::tie(place.epoch, place.step, place.steps_in_epoch) =
        std::tie(plan.first.epoch, plan.first.number, plan.first.steps_in_epoch);
  }
  for (const Selection::Source& source : selection.sources) {
    place.reads_remote_files |= source.view->dataset().prefetch_room() > 0;
  }
  const auto record = std::make_shared<StreamRecord>(std::move(place), request.client_reports,
                                                     registry_.TrafficOf(selection.name), Clock::now());
  session.start = {plan.outline, 0, selection.Identity(), selection.Versions()};
  if (std::string& change = session.start.origin.change; session.has_lost_version && change.empty()) {
    change = "a file of the version that the run began with has changed or is missing, so it goes on with the newest";
  }
  const std::vector<std::string> warnings = catalog_.NoteUse(selection, request.view.subset);
  if (request.max_batches == 0) {  // It only asks about the order, so it is no part of a job.
    session.record = record;
    return absl::OkStatus();
  }
  const absl::StatusOr<uint64_t> id =
      WhileOthersLeave([&] { return registry_.Add(session.key, session.settings, record, Clock::now()); });
  SF_RETURN_IF_ERROR(id.status());
  session.record = record;
  session.start.id = *id;
  session.ranks_expected = request.ranks_expected;
  if (plan.source == nullptr) return absl::OkStatus();

  for (const std::string& text : warnings) registry_.Warn(session.key, session.settings, text, text);
  if ((session.unread_lengths = plan.bad_samples) > 0) {
    record->NoteBadSamples(plan.bad_samples, plan.bad_cause);
    registry_.Warn(session.key, session.settings, "lengths",
                   absl::StrCat("each epoch leaves out ", CountOf(plan.bad_samples, "bad sample"),
                                " of unknown length: ", plan.bad_cause));
  }
  if (plan.warning) registry_.Warn(session.key, session.settings, "mixing", *plan.warning);
  StreamContext context{origin.state,
                        request.order.state.has_value(),
                        record,
                        sink.SharesMemory(),
                        SaturatingMultiply(sharding.world_size, request.num_workers),
                        session.seat.get(),
                        shares_.limits().batch_bytes,
                        request.max_bad_samples > 0};
  SF_ASSIGN_OR_RETURN(session.producer, Producer::Start(resources_.For(selection), admission_, std::move(plan.source),
                                                        std::move(context)));
  record->NoteReserved(session.seat->reserved());
  session.start.slots = session.producer->shared_slots();
  if (session.start.slots != nullptr) record->NoteSharedMemory();
  return absl::OkStatus();
}

absl::Status Feed::ReportBadSamples(const ReadyBatch& batch, Session& session, BadSampleTally& tally, Sink& sink) {
  SF_ASSIGN_OR_RETURN(BadSampleTally::News news, tally.Add(batch, Clock::now()));
  if (news.count > 0) session.record->NoteBadSamples(news.count, std::move(news.last));
  for (const std::string& text : news.warnings) {
    const std::string line =
        absl::StrCat("dataset ", Quoted(session.key.dataset), ": rank ", session.record->rank(), " ", text);
    if (log_rate_.Allows(Clock::now())) LogWarning(line);
    if (!sink.Warn(line)) return ClientLeft();
  }
  return absl::OkStatus();
}

absl::Status Feed::Pump(Session& session, BadSampleTally tally, Sink& sink) {
  StreamRecord& record = *session.record;
  if (!sink.Start(session.start)) return ClientLeft();
  bool warned_of_thrashing = false;
  Clock::time_point roll_call;
  for (bool goes_on = session.producer != nullptr; goes_on;) {
    record.SetPhase(StreamRecord::Phase::kAwaitingBatch, Clock::now());
    const std::optional<absl::StatusOr<ReadyBatch>> next = session.producer->Next(PollAmong(shares_.seats()));
    if (!next && !sink.IsOpen()) return ClientLeft();
    if (!next) continue;
    if (!next->ok()) return tally.Explain(next->status());
    const ReadyBatch& batch = **next;
    SF_RETURN_IF_ERROR(ReportBadSamples(batch, session, tally, sink));
    if (batch.decodes_per_chunk > kMostDecodesPerChunk && !std::exchange(warned_of_thrashing, true)) {
      registry_.Warn(session.key, session.settings, "thrashing",
                     ThrashingWarning(batch.decodes_per_chunk, session.settings.order.settings.shuffle));
    }
    if (Clock::now() >= roll_call) {
      roll_call =
          registry_.WarnOfAbsentRanks(session.key, session.settings, session.ranks_expected,
                                      std::chrono::seconds(shares_.limits().client_timeout_seconds), Clock::now());
    }
    record.SetPhase(StreamRecord::Phase::kSending, Clock::now());
    record.NoteLeftOut(batch.left_out);
    for (const auto& [source, use] : batch.sources) record.NoteSource(session.source_names[source], use);
    record.NoteSending(batch.step, batch.size, batch.decodes_per_chunk);
    session.seat->NoteSent(batch.step.samples);
    CoreMeter::Settle();
    if (!SendWarnings(record, sink)) return ClientLeft();
    if (session.producer->has_next()) sink.ExpectMore();
    if (!sink.Send(batch)) return ClientLeft();
    goes_on = !batch.is_last;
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
  const CoreMeter::Scope scope(seat->meter());
  if (!CoreMeter::WaitForQuota([&sink] { return sink.IsOpen(); })) return ClientLeft();
  SF_ASSIGN_OR_RETURN(const Selection selection, Resolve(request.dataset, request.view, request.asker, sink));
  return In(selection, FetchFrom(selection, request, *seat, sink));
}

absl::Status Feed::FetchFrom(const Selection& selection, FetchRequest& request, Shares::Seat& seat, Sink& sink) {
  std::vector<uint64_t>& ids = request.ids;
  if (ids.empty()) return InvalidArgument("no ids are given; give at least one");
  std::map<size_t, Gatherer> gatherers;
  std::vector<std::shared_ptr<const void>> held;
  MemoryNeed need{ids.size()};
  BatchBounds bounds;
  for (uint64_t& id : ids) {
    SF_ASSIGN_OR_RETURN(id, ResolveId(selection, id, request.within_subset));
    const size_t source = selection.SourceOf(id);
    const std::shared_ptr<const ResolvedView>& view = selection.sources[source].view;
    const auto [place, is_new] = gatherers.try_emplace(source, resources_, view);
    if (!is_new) continue;
    bounds.Widen(BoundBatch(*view, ids.size()));
    // An order of no samples costs nothing, and has rooms that other fetches share.
    const std::shared_ptr<SharedOrder> order = planner_.ShareOrder(view, {{}, 0, {Shuffle::kNone}});
    held.push_back(order);
    for (const Track& track : place->second.tracks()) {
      const std::shared_ptr<TrackRoom> room = order->RoomOf(track);
      need.rooms.push_back(room.get());
      held.push_back(room);
    }
  }
  need.largest_batch = bounds.bytes;
  need.batch_bytes = SaturatingAdd(bounds.bytes, bounds.working_bytes);
  SF_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation, admission_.Admit(need));

  SF_RETURN_IF_ERROR(seat.Charge(need));
  constexpr uint64_t kLargeFetch = 16 << 20;  // Smaller ones come often, and reuse each other's pages.
  if (need.batch_bytes >= kLargeFetch) admission_.ExpectNewPages(need.batch_bytes);
  const auto queue = std::make_shared<BatchQueue>(BatchQueue::Room{.slots = 1,
                                                                   .reservation = std::move(reservation),
                                                                   .for_one_batch = bounds.reserved(),
                                                                   .largest_batch = shares_.limits().batch_bytes});
  const Step step{.samples = ids.size(), .valid = ids.size()};
  std::unique_lock turn(seat);
  BatchParts parts = BatchParts::Sort(selection, ids, [&](size_t source) -> Gatherer& { return gatherers.at(source); });
  if (selection.lead().has_pictures()) {  // There is no order to take seeds from, so each call has new ones.
    std::generate_n(std::back_inserter(parts.seeds), ids.size(), std::mt19937_64(std::random_device()()));
  }
  SF_ASSIGN_OR_RETURN(ReadyBatch batch, queue->Fill(parts, step));
  batch.ids = std::move(ids);
  batch.first_ids = selection.FirstIds();
  turn.unlock();
  registry_.TrafficOf(selection.name).Add(batch.ids.size(), batch.size);
  seat.NoteSent(batch.ids.size());
  return sink.Send(batch) ? absl::OkStatus() : ClientLeft();
}

}  // namespace shardfeed::server
