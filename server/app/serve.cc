#include "server/app/serve.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <set>

#include "common/status.h"
#include "common/text.h"
#include "server/app/summary.h"
#include "server/base/log.h"
#include "server/base/machine.h"
#include "server/rpc/listen_address.h"
#include "server/rpc/server.h"

namespace shardfeed::server {
namespace {

using Clock = std::chrono::steady_clock;

// After this long the daemon is ready if any dataset is, and the others' indexing starts to show in the log.
constexpr std::chrono::seconds kPatience(2);
constexpr std::chrono::seconds kProgressInterval(5);

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

// Blocks of a few megabytes come and go all the time. As mappings of their own, each would be faulted in anew.
void TuneAllocator() {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  mallopt(M_ARENA_MAX, 1);  // One thread frees what another allocates.
}

[[noreturn]] void Exit(int code) {
  std::cout.flush();
  _exit(code);
}

[[noreturn]] void Stop(Server& server, int code) {
  signal(SIGALRM, [](int) { _exit(0); });
  alarm(3);
  server.Stop();
  Exit(code);
}

void LogProgress(const Catalog::Listing& listing) {
  LogInfo(absl::StrCat("dataset ", Quoted(listing.name), ": indexed ", listing.progress));
}

void LogOutcome(const Catalog::Listing& listing) {
  if (!listing.result->ok()) return LogError(listing.result->status().message());
  const std::string subject = absl::StrCat("dataset ", Quoted(listing.name), ": ");
  const absl::StatusOr<DatasetSummary> summary = Summarize(**listing.result);
  if (!summary.ok()) return LogWarning(absl::StrCat(subject, summary.status().message()));
  LogInfo(subject + summary->line);
  if (summary->warning) LogWarning(subject + *summary->warning);
}

// Returns once every dataset has been opened or has failed.
void WatchIndexing(const Catalog& catalog, const ServeOptions& options, Server& server) {
  const sigset_t signals = StopSignals();
  const Clock::time_point start = Clock::now();
  Clock::time_point next_progress = start + kPatience;
  std::set<std::string> logged;
  for (bool settled = false, ready = false; !settled;) {
    settled = catalog.WaitUntilSettled(std::chrono::milliseconds(100));
    if (const timespec now{}; sigtimedwait(&signals, nullptr, &now) > 0) Stop(server, 0);
    const std::vector<Catalog::Listing> listings = catalog.List();
    const bool any_is_open = std::any_of(listings.begin(), listings.end(),
                                         [](const auto& each) { return each.result && each.result->ok(); });
    if (settled && !any_is_open) {
      for (const Catalog::Listing& listing : listings) options.on_failure(listing.result->status());
      Stop(server, 1);
    }
    const bool shows_progress = Clock::now() >= next_progress;
    if (shows_progress) next_progress += kProgressInterval;
    for (const Catalog::Listing& listing : listings) {
      if (!listing.result && shows_progress) {
        LogProgress(listing);
      }
      if (listing.result && (any_is_open || shows_progress) && logged.insert(listing.name).second) LogOutcome(listing);
    }
    if (any_is_open && (settled || Clock::now() - start >= kPatience) && !std::exchange(ready, true)) {
      server.SetReady();
      std::cout << "listening on " << server.address() << std::endl;
    }
  }
  malloc_trim(0);
}

}  // namespace

void BlockStopSignals() {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void PrintError(const absl::Status& status) {
  std::cerr << "shardfeed-server: " << Printable(status.message()) << std::endl;
}

void Serve(const std::vector<DatasetConfig>& datasets, const ServeOptions& options, Indexing& indexing) {
  TuneAllocator();
  MemoryBudget budget(options.memory);
  BlockCache cache(budget, UsableCores());
  ThreadPool threads(UsableCores() - 1);
  const Catalog catalog(datasets, indexing.store, indexing.threads);
  const absl::StatusOr<std::unique_ptr<Server>> server =
      Server::Start(options.address, {budget, cache, threads, indexing.helpers}, catalog);
  if (!server.ok()) {
    options.on_failure(server.status());
    Exit(1);
  }
  WatchIndexing(catalog, options, **server);
  const sigset_t signals = StopSignals();
  for (const timespec tick{2, 0}; sigtimedwait(&signals, nullptr, &tick) < 0;) indexing.files.disk.CloseCells();
  LogInfo("stopping");
  Stop(**server, 0);
}

bool Check(const std::vector<DatasetConfig>& datasets, Indexing& indexing) {
  const Catalog catalog(datasets, indexing.store, indexing.threads);
  while (!catalog.WaitUntilSettled(kProgressInterval)) {
    for (const Catalog::Listing& listing : catalog.List()) {
      if (!listing.result) LogProgress(listing);
    }
  }
  bool all_work = true;
  for (const DatasetConfig& config : datasets) {
    const std::string subject = absl::StrCat("dataset ", Quoted(config.name));
    const absl::StatusOr<std::shared_ptr<const Dataset>> dataset = catalog.Find(config.name, [] { return false; });
    const absl::StatusOr<DatasetSummary> summary = dataset.ok() ? Summarize(*dataset) : dataset.status();
    all_work &= summary.ok();
    if (!summary.ok()) {
      PrintError(dataset.ok() ? About(subject, summary.status()) : dataset.status());
      continue;
    }
    std::cout << subject << ": " << summary->line << "\n";
    if (summary->warning) std::cout << subject << ": warning: " << *summary->warning << "\n";
  }
  return all_work;
}

}  // namespace shardfeed::server
