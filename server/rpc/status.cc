#include "server/rpc/status.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "proto/job_summary.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

void Fill(const std::shared_ptr<const Dataset>& dataset, v1::Dataset& message) {
  const DatasetConfig& config = dataset->config();
  message.set_state(v1::Dataset::STATE_READY);
  message.set_files(dataset->file_count());
  message.set_files_indexed(dataset->file_count());
  message.set_layout(std::string(LayoutName(*config.layout)));
  const absl::StatusOr<std::shared_ptr<const ResolvedView>> view =
      ResolvedView::Resolve(dataset, PlainestView(*dataset));
  if (view.ok()) *message.mutable_schema() = ToProto((*view)->Describe());
  message.set_error(Printable(view.status().message()));
  message.set_decoded_bytes(dataset->decoded_bytes());
  message.set_fingerprint(absl::StrFormat("%016x", dataset->fingerprint()));
  message.set_shuffle(ToProto(config.shuffle.shuffle));
  message.set_shuffle_bytes(config.shuffle.shuffle_bytes);
  message.set_lanes(config.shuffle.lanes);
  message.set_lines_left_out(dataset->lines_left_out());
  for (const auto& [name, revision] : dataset->revisions()) (*message.mutable_revisions())[ValidUtf8(name)] = revision;
  message.set_chunks(dataset->chunks());
  message.set_chunks_decoded(dataset->chunks_decoded());
}

void Fill(const absl::StatusOr<Selection>& mixture, v1::Dataset& message) {
  message.set_layout("mixture");
  message.set_state(mixture.ok()                          ? v1::Dataset::STATE_READY
                    : absl::IsCancelled(mixture.status()) ? v1::Dataset::STATE_INDEXING
                                                          : v1::Dataset::STATE_FAILED);
  if (message.state() == v1::Dataset::STATE_FAILED) message.set_error(Printable(mixture.status().message()));
  if (!mixture.ok()) return;
  *message.mutable_schema() = ToProto(mixture->Describe());
  message.set_shuffle(ToProto(mixture->shuffle.shuffle));
  message.set_shuffle_bytes(mixture->shuffle.shuffle_bytes);
  for (const Selection::Source& source : mixture->sources) {
    message.set_files(message.files() + source.view->dataset().file_count());
    message.set_decoded_bytes(message.decoded_bytes() + source.view->dataset().decoded_bytes());
  }
}

void Fill(const FileResources& resources, v1::RemoteStatus& message) {
  const HttpCounters& counters = resources.network.client.counters();
  message.set_requests(counters.requests);
  message.set_bytes_fetched(counters.bytes);
  message.set_retries(counters.retries);
  message.set_twins(counters.twins);
  for (const auto& [origin, wait] : resources.network.client.RateLimits()) {
    (*message.mutable_rate_limit_wait_seconds())[origin] = wait.count();
  }
  message.set_disk_cache_limit_bytes(resources.disk.limit());
  message.set_disk_cache_bytes(resources.disk.used_bytes());
}

v1::StreamStatus::Shortage ToProto(Shortage shortage) {
  constexpr std::array kInOrder = {v1::StreamStatus::SHORTAGE_DISK, v1::StreamStatus::SHORTAGE_REMOTE,
                                   v1::StreamStatus::SHORTAGE_CORES, v1::StreamStatus::SHORTAGE_WORKERS,
                                   v1::StreamStatus::SHORTAGE_RATE_LIMIT};
  return kInOrder.at(static_cast<size_t>(shortage));
}

void Fill(const StreamStatus& stream, const Load& load, v1::StreamStatus& message) {
  message.set_rank(stream.rank);
  message.set_worker_id(stream.worker_id);
  message.set_num_workers(stream.num_workers);
  message.set_peer(Printable(stream.peer));
  message.set_host(Printable(stream.host));
  message.set_transport(stream.shares_memory ? v1::StreamStatus::TRANSPORT_SHARED_MEMORY
                                             : v1::StreamStatus::TRANSPORT_GRPC);
  message.set_seconds_since_end(std::round(stream.seconds_since_end * 1000) / 1000);
  message.set_epoch(stream.epoch);
  message.set_step(stream.step);
  message.set_total_steps(stream.steps_in_epoch);
  message.set_samples(stream.done.samples);
  message.set_bad_samples(stream.bad_samples);
  message.set_last_bad_sample(Printable(stream.last_bad_sample));
  message.set_samples_per_second(std::round(stream.samples_per_second * 100) / 100);
  message.set_bytes_per_second(std::round(stream.bytes_per_second));
  message.set_decodes_per_chunk(std::round(stream.decodes_per_chunk * 100) / 100);
  if (!stream.end) {
    message.set_state(v1::StreamStatus::STATE_RUNNING);
    message.set_waiting_on(stream.waiting_on == Bottleneck::kTrainer   ? v1::StreamStatus::WAITING_ON_TRAINER
                           : stream.waiting_on == Bottleneck::kNetwork ? v1::StreamStatus::WAITING_ON_NETWORK
                                                                       : v1::StreamStatus::WAITING_ON_STORAGE);
    if (stream.waiting_on == Bottleneck::kStorage) {
      message.set_shortage(ToProto(load.ShortageOf(stream.reads_remote_files)));
    }
  } else if (stream.end->ok() || absl::IsCancelled(*stream.end)) {
    message.set_state(stream.end->ok() ? v1::StreamStatus::STATE_FINISHED : v1::StreamStatus::STATE_CANCELLED);
  } else {
    message.set_state(v1::StreamStatus::STATE_FAILED);
    message.set_error(Printable(stream.end->message()));
  }
}

void Fill(const JobStatus& job, const Load& load, const Shares& shares, v1::Job& message) {
  message.set_token(Printable(job.key.token));
  message.set_name(Printable(job.key.job));
  message.set_run(Printable(job.key.run));
  message.set_dataset(Printable(job.key.dataset));
  message.set_subset(Printable(job.key.subset));
  message.set_world_size(job.settings.world_size);
  message.set_batch_size(job.settings.batch_size);
  message.set_tail(ToProto(job.settings.tail));
  message.set_seed(job.settings.order.seed);
  message.set_shuffle(ToProto(job.settings.order.settings.shuffle));
  message.set_samples(job.settings.order.range.count);
  message.set_batching(Printable(job.settings.batching));
  message.set_left_out(job.settings.left_out);
  const OrderSpec& order = job.settings.order;
  StableHash id;
  id.AddText(message.SerializeAsString()).AddText(EncodeState({order.seed, order.settings, {}, job.key.hashes}));
  message.set_id(id.value());
  message.set_start_time(absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromChrono(job.started), absl::UTCTimeZone()));
  const bool is_past_quota = shares.IsPastQuota(job.key.token);
  for (const StreamStatus& stream : job.streams) {
    v1::StreamStatus& added = *message.add_streams();
    added.set_world_size(job.settings.world_size);
    Fill(stream, load, added);
    if (is_past_quota && added.shortage() != v1::StreamStatus::SHORTAGE_UNSPECIFIED) {
      added.set_shortage(v1::StreamStatus::SHORTAGE_QUOTA);
    }
  }
  uint64_t left_out = 0;
  for (const StreamStatus& stream : job.streams) left_out = std::max(left_out, stream.left_out);
  message.set_left_out(job.settings.left_out + left_out);
  for (const auto& [name, use] : job.sources) {
    v1::SourceStatus& source = *message.add_sources();
    source.set_name(Printable(name));
    source.set_samples(use.samples);
    source.set_tokens(use.tokens);
    source.set_passes(std::round(use.passes * 1000) / 1000);
  }
  std::map<const void*, uint64_t> reserved;
  for (const StreamStatus& stream : job.streams) {
    reserved.insert(stream.reserved.begin(), stream.reserved.end());
    if (stream.others_may_be_elsewhere) message.set_may_use_other_daemons(true);
  }
  message.set_reserved_bytes(0);
  for (const auto& [part, bytes] : reserved) message.set_reserved_bytes(message.reserved_bytes() + bytes);
  Summarize(message);
  for (const std::string& warning : job.warnings) message.add_warnings(Printable(warning));
}

}  // namespace

v1::ListDatasetsResponse DatasetsFor(const Feed& feed, const Caller& caller) {
  v1::ListDatasetsResponse response;
  for (const Catalog::Listing& listing : feed.catalog().List()) {
    if (!caller.MayRead(listing.name)) continue;
    v1::Dataset& message = *response.add_datasets();
    message.set_name(ValidUtf8(listing.name));
    message.set_files(listing.files);
    message.set_files_indexed(listing.files_done);
    message.set_names_listed(listing.names_listed);
    message.set_files_left_out(listing.files_left_out);
    for (const std::string& text : listing.warnings) message.add_warnings(Printable(text));
    message.set_reload_error(Printable(listing.reopening.message()));
    message.set_state(listing.result ? v1::Dataset::STATE_FAILED : v1::Dataset::STATE_INDEXING);
    if (listing.result) message.set_error(Printable(listing.result->status().message()));
    if (listing.result && listing.result->ok()) Fill(**listing.result, message);
  }
  for (const std::string& name : feed.catalog().MixtureNames()) {
    const absl::StatusOr<Selection> mixture =
        feed.catalog().Select(name, {}, {}, caller, [](const std::string&) { return true; });
    if (!caller.MayRead(name)) continue;
    v1::Dataset& message = *response.add_datasets();
    message.set_name(ValidUtf8(name));
    Fill(mixture, message);
  }
  return response;
}

absl::StatusOr<v1::GetStatusResponse> StatusFor(const Feed& feed, const Load& load, const Caller& caller,
                                                const v1::GetStatusRequest& request) {
  std::string after;
  if (!absl::WebSafeBase64Unescape(request.page_token(), &after)) {
    return InvalidArgument("the page token is malformed; give the last answer's next_page_token");
  }
  std::map<std::string, v1::Job> jobs;
  for (const JobStatus& job : feed.registry().Status(Registry::Clock::now())) {
    if (!caller.sees_all_jobs && job.key.token != caller.token) continue;
    if (request.has_job() && Printable(request.job()) != Printable(job.key.job)) continue;
    v1::Job message;
    Fill(job, load, feed.shares(), message);
    if (request.summary()) message.clear_streams();
    // No name holds a control character.
    std::string place =
        absl::StrFormat("%s\1%s\1%s\1%016x", message.name(), message.run(), message.dataset(), message.id());
    while (jobs.contains(place)) place += '+';
    jobs.emplace(std::move(place), std::move(message));
  }
  v1::GetStatusResponse response;
  for (auto each = jobs.upper_bound(after); each != jobs.end(); ++each) {
    if (request.page_size() > 0 && static_cast<uint32_t>(response.jobs_size()) == request.page_size()) {
      response.set_next_page_token(absl::WebSafeBase64Escape(std::prev(each)->first));
      break;
    }
    *response.add_jobs() = std::move(each->second);
  }
  const Resources& resources = feed.resources();
  response.set_memory_bytes(resources.budget.total());
  response.set_reserved_bytes(resources.budget.reserved());
  response.set_cached_bytes(resources.cache.used_bytes());
  response.set_helpers_started(resources.helpers.started());
  response.set_texts_tokenized(feed.catalog().texts_encoded());
  Fill(feed.catalog().resources(), *response.mutable_remote());
  return response;
}

}  // namespace shardfeed::server
