#include "server/app/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <cmath>

#include "common/text.h"
#include "server/base/machine.h"

namespace shardfeed::server {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Page {
 public:
  // A counter if its name ends in "_total", and else a gauge.
  template <typename Number>
  void Add(const std::string& name, const char* help, const Number& value, const Labels& labels = {}) {
    const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = Append(name, help, type, labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  void Add(const std::string& name, const char* help, const Histogram& times, const Labels& labels) {
    auto& histogram = Append(name, help, prometheus::MetricType::Histogram, labels).histogram;
    for (size_t i = 0; i < times.counts.size(); ++i) {
      histogram.sample_count += times.counts[i];
      histogram.bucket.push_back(
          {histogram.sample_count, i < Histogram::kBounds.size() ? Histogram::kBounds[i] : INFINITY});
    }
    histogram.sample_sum = times.seconds;
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  prometheus::ClientMetric& Append(const std::string& name, const char* help, prometheus::MetricType type,
                                   const Labels& labels) {
    const auto [place, is_new] = places_.emplace(name, families_.size());
    if (is_new) families_.push_back({name, help, type});
    return families_[place->second].metric.emplace_back(prometheus::ClientMetric{labels});
  }

  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string, size_t> places_;
};

void AddDatasets(const Feed& feed, Page& page) {
  struct Live {
    uint64_t streams = 0;
    double decodes_per_chunk = 0;
  };
  std::map<std::string, Live> live;
  for (const JobStatus& job : feed.registry().Status(Registry::Clock::now())) {
    for (const StreamStatus& stream : job.streams) {
      if (stream.end) continue;
      Live& sum = live[job.key.dataset];
      sum = {sum.streams + 1, std::max(sum.decodes_per_chunk, stream.decodes_per_chunk)};
    }
  }
  std::vector<std::string> names = feed.catalog().MixtureNames();
  names.emplace_back(kUnnamedMixture);
  for (const Catalog::Listing& listing : feed.catalog().List()) {
    const Labels labels = {{"dataset", Printable(names.emplace_back(listing.name))}};
    const bool is_served = listing.result && listing.result->ok();
    if (is_served) {
      page.Add("shardfeed_lines_left_out", "Malformed lines that are left out.", (**listing.result)->lines_left_out(),
               labels);
      page.Add("shardfeed_chunks_decoded_total", "Chunks decoded.", (**listing.result)->chunks_decoded(), labels);
    }
    page.Add("shardfeed_files_left_out", "Files that are still being written, or can't be read.",
             listing.files_left_out, labels);
    page.Add("shardfeed_dataset_ready", "Whether the dataset is served.", is_served, labels);
    page.Add("shardfeed_dataset_failed", "Whether the last try to open it failed.",
             (listing.result && !is_served) || !listing.reopening.ok(), labels);
  }
  for (const std::string& name : names) {
    const Labels labels = {{"dataset", Printable(name)}};
    const Traffic& traffic = feed.registry().TrafficOf(name);
    page.Add("shardfeed_streams", "Running streams.", live[name].streams, labels);
    page.Add("shardfeed_stream_failures_total", "Streams that the daemon ended with an error.", traffic.failures,
             labels);
    page.Add("shardfeed_bad_samples_total", "Samples that streams have passed over.", traffic.bad_samples, labels);
    page.Add("shardfeed_samples_total", "Samples sent.", traffic.samples, labels);
    page.Add("shardfeed_sent_bytes_total", "Bytes of batches, sent or lent.", traffic.bytes, labels);
    page.Add("shardfeed_trainer_seconds_total", "Time that trainers have reported on.", traffic.trainer_seconds,
             labels);
    page.Add("shardfeed_trainer_wait_seconds_total", "How much of it they waited for a batch.", traffic.waited_seconds,
             labels);
    page.Add("shardfeed_decodes_per_chunk", "In this epoch, for the worst running stream.",
             live[name].decodes_per_chunk, labels);
  }
}

void AddTokens(const Shares& shares, Page& page) {
  for (const auto& [token, usage] : shares.UsageByToken()) {
    const Labels labels = {{"token", Printable(token)}};
    page.Add("shardfeed_token_streams", "A token's open requests.", usage.streams, labels);
    page.Add("shardfeed_token_reserved_bytes", "The memory that they have reserved.", usage.bytes, labels);
    page.Add("shardfeed_token_cpu_seconds_total", "The daemon's processor time for them.", usage.processor_seconds,
             labels);
    page.Add("shardfeed_token_samples_total", "Samples sent to them.", usage.samples, labels);
    const auto add_quota = [&](const char* name, auto value) {
      if (value > 0) page.Add(name, "A token's quota.", value, labels);
    };
    add_quota("shardfeed_token_streams_limit", usage.quota.streams);
    add_quota("shardfeed_token_memory_limit_bytes", usage.quota.memory);
    add_quota("shardfeed_token_cores_limit", usage.quota.cores);
  }
}

void AddStorage(const FileResources& files, Page& page) {
  const HttpCounters& http = files.network.client.counters();
  for (const auto& [storage, times] :
       {std::pair("local", &files.descriptors.reads), std::pair("remote", &http.answers)}) {
    page.Add("shardfeed_storage_read_seconds", "Time for a read of a file, or for an answer from a store.", *times,
             {{"storage", storage}});
  }
  page.Add("shardfeed_remote_requests_total", "Requests sent to stores.", http.requests);
  page.Add("shardfeed_remote_retries_total", "Those that followed a failure.", http.retries);
  page.Add("shardfeed_remote_failures_total", "Calls given up after their retries.", http.failures);
  page.Add("shardfeed_remote_fetched_bytes_total", "Bytes fetched from stores.", http.bytes);
  page.Add("shardfeed_remote_read_bytes_total", "Bytes read of remote files.", files.network.bytes_read);
  page.Add("shardfeed_remote_missed_bytes_total", "Those that were in no cache yet.", files.network.bytes_missed);
  page.Add("shardfeed_disk_cache_bytes", "Taken in the disk cache.", files.disk.used_bytes());
  page.Add("shardfeed_disk_cache_limit_bytes", "The daemon's --cache-size.", files.disk.limit());
}

void AddMemory(const Resources& resources, Page& page) {
  const auto [hits, misses] = resources.cache.hits_and_misses();
  page.Add("shardfeed_cache_hits_total", "Uses of decoded chunks that were ready or on their way.", hits);
  page.Add("shardfeed_cache_misses_total", "Uses that had to decode.", misses);
  page.Add("shardfeed_memory_limit_bytes", "The daemon's --memory.", resources.budget.total());
  page.Add("shardfeed_memory_reserved_bytes", "How much of it streams have reserved.", resources.budget.reserved());
  page.Add("shardfeed_memory_cached_bytes", "How much of it holds decoded chunks.", resources.cache.used_bytes());
  page.Add("process_resident_memory_bytes", "Resident memory.", ResidentBytes());
}

}  // namespace

std::string FormatMetrics(const Feed& feed, const Server& server, const Condition& condition) {
  Page page;
  page.Add("shardfeed_build_info", "The daemon's version.", 1, {{"version", SHARDFEED_VERSION}});
  page.Add("shardfeed_ready", "Whether the daemon takes clients.", condition.is_ready);
  page.Add("shardfeed_last_reload_successful", "Whether the files on disk are those in use.",
           condition.has_reloaded_well);
  if (condition.certificate_expiry != 0) {
    page.Add("shardfeed_certificate_expiry_timestamp_seconds", "When the certificate in use expires.",
             condition.certificate_expiry);
  }
  page.Add("shardfeed_open_requests", "Streams and other requests that count against limits.streams.",
           feed.shares().seats());
  page.Add("shardfeed_open_requests_limit", "That limit.", feed.shares().limits().streams);
  const auto refusals = server.refusals();
  for (size_t code = 2; code < refusals.size(); ++code) {
    page.Add("shardfeed_refusals_total", "Calls that ended with an error of the daemon's.", refusals[code],
             {{"code", absl::StatusCodeToString(static_cast<absl::StatusCode>(code))}});
  }
  AddDatasets(feed, page);
  AddTokens(feed.shares(), page);
  AddStorage(feed.catalog().resources(), page);
  AddMemory(feed.resources(), page);
  page.Add("process_cpu_seconds_total", "Processor time.", ProcessorSeconds());
  page.Add("process_open_fds", "Open descriptors.", OpenDescriptors());
  page.Add("process_max_fds", "Their limit.", DescriptorLimit());
  return page.Text();
}

}  // namespace shardfeed::server
