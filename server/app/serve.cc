#include "server/app/serve.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <iostream>

#include "common/status.h"
#include "common/tuning.h"
#include "server/app/http_port.h"
#include "server/app/job_log.h"
#include "server/app/metrics.h"
#include "server/app/reload_requests.h"
#include "server/app/status_page.h"
#include "server/app/systemd.h"
#include "server/base/log.h"
#include "server/inspection/catalog_report.h"
#include "server/rpc/server.h"
#include "server/rpc/status.h"

namespace shardfeed::server {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

// After this long the daemon is ready if any dataset is.
constexpr seconds kPatience(2);
// Until then /readyz waits for all of them, so that a rollout does not leave a large one with no replica.
constexpr std::chrono::minutes kLongestFirstIndexing(30);
constexpr milliseconds kTick(100);

sigset_t Signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM, ReloadSignal()}) sigaddset(&signals, number);
  return signals;
}

// Its number is 0 if none comes. `patience` is under a second.
siginfo_t AwaitSignal(milliseconds patience) {
  const sigset_t signals = Signals();
  const timespec timeout{0, std::chrono::nanoseconds(patience).count()};
  siginfo_t signal{};
  return sigtimedwait(&signals, &signal, &timeout) < 0 ? siginfo_t{} : signal;
}

bool HasFailed(const Catalog::Listing& listing) { return listing.result && !listing.result->ok(); }

void TuneProcess(size_t threads) {
  WakeWithoutPreempting();
  TuneForGrpc(16 << 20);
  // One thread frees what another allocates, so each further arena costs memory; but all who share one share its lock.
  mallopt(M_ARENA_MAX, static_cast<int>(std::max<size_t>(1, threads / 4)));
  // From 6.17 Linux sizes a process's table of sleeping threads by its cores, though each stream has several threads.
  constexpr int kFutexHash = 78;
  constexpr uint64_t kSetSlots = 1;
  prctl(kFutexHash, kSetSlots, uint64_t{4096}, uint64_t{0}, uint64_t{0});
}

class Every {
 public:
  explicit Every(Clock::duration interval) : interval_(interval) {}

  bool IsDue() {
    if (Clock::now() < last_ + interval_) return false;
    last_ = Clock::now();
    return true;
  }

 private:
  const Clock::duration interval_;
  Clock::time_point last_ = Clock::now();
};

// It is never destroyed.
class Daemon {
 public:
  Daemon(const Flags& flags, Setup setup, FileWatch watch, Indexing& indexing)
      : flags_(flags),
        setup_(std::move(setup)),
        watch_(std::move(watch)),
        files_(indexing.files),
        encoders_(*indexing.encoders),
        budget_(settings().Memory()),
        cache_(budget_, settings().Threads()),
        threads_(settings().Threads() - 1),
        load_(files_, settings().Threads()),
        shares_(settings().Threads(), [this] { return load_.is_busy(); }),
        catalog_(setup_.config.datasets, indexing.store, indexing.threads, &encoders_),
        feed_({budget_, cache_, threads_, indexing.helpers}, catalog_, registry_, shares_),
        authenticator_(settings().tls_client_ca.has_value()),
        http_([this](const std::string& path, const Proof& proof) { return AnswerHttp(path, proof); }),
        systemd_(!flags.lease),
        reload_requests_(flags.lease.has_value()) {}

  // Returns the exit code.
  int Run(const std::function<void(const absl::Status&)>& on_failure) {
    if (const absl::Status status = Listen(); !status.ok()) {
      on_failure(status);
      return CodeOfFailedStart();
    }
    const Clock::time_point start = Clock::now();
    Every progress(seconds(1));
    while (true) {
      const bool was_ready = condition().is_ready;
      if (!was_ready) catalog_.WaitUntilSettled(kTick);
      const siginfo_t received = AwaitSignal(was_ready ? kTick : milliseconds(0));
      const int signal = received.si_signo;
      if (signal == SIGINT || signal == SIGTERM) {
        Drain(signal == SIGTERM && was_ready);
        return 0;
      }
      const std::vector<Catalog::Listing> listings = catalog_.List();
      const bool is_settled = std::ranges::none_of(listings, &Catalog::Listing::is_opening);
      if (!was_ready && is_settled && !AnyIsServed(listings)) {
        for (const Catalog::Listing& listing : listings) on_failure(listing.result->status());
        return CodeOfFailedStart();
      }
      log_.Update(listings);
      if (is_settled) CheckMixtures(listings);
      const bool has_waited = is_settled || Clock::now() - start >= kLongestFirstIndexing;
      if (has_waited && std::ranges::none_of(listings, HasFailed) && failed_mixtures_.empty()) can_stand_in_ = true;
      if (is_settled) AnswerReload(listings);
      ReloadIfDue(reload_requests_.Begin(signal));
      if (signal == ReloadSignal() && received.si_code == SI_QUEUE) {
        AnswerReloadSignal(received.si_pid, reload_refusal_.ok());
      }
      if (was_ready) {
        Maintain();
      } else if (AnyIsServed(listings) && (is_settled || Clock::now() - start >= kPatience)) {
        Announce();
      } else if (progress.IsDue()) {
        systemd_.StillStarting("indexed " + listings[0].progress);
      }
    }
  }

  void Stop() {
    if (server_ != nullptr) server_->Stop();
  }

 private:
  const ServerSettings& settings() const { return setup_.config.server; }

  Condition condition() const {
    std::lock_guard lock(mutex_);
    return condition_;
  }

  template <typename T>
  void Note(T Condition::*member, T value) {
    std::lock_guard lock(mutex_);
    condition_.*member = value;
  }

  absl::Status Listen() {
    SF_RETURN_IF_ERROR(encoders_.Apply(setup_.config.tokenizers));
    Apply();
    const ServerOptions options{settings().Listen(), setup_.tls,
                                seconds(settings().client_timeout_seconds.value_or(Limits().client_timeout_seconds)),
                                setup_.tokens.has_value(), [this] { return reload_requests_.Ask(); }};
    SF_ASSIGN_OR_RETURN(server_, Server::Start(options, feed_, load_, authenticator_));
    if (!settings().metrics) return absl::OkStatus();
    SF_ASSIGN_OR_RETURN(const std::string address, http_.Start(*settings().metrics));
    LogInfo(absl::StrCat("metrics on ", setup_.tls ? "https://" : "http://", address, "/metrics"));
    return absl::OkStatus();
  }

  void Announce() {
    server_->SetReady();
    Note(&Condition::is_ready, true);
    PrintNews("listening on " + server_->address());
    if (!flags_.lease) NoteHasServed();
    systemd_.Ready("listening on " + server_->address());
  }

  // Puts the setup to use, but for its datasets.
  void Apply() {
    for (const std::string& warning : std::exchange(setup_.warnings, {})) LogWarning(warning);
    shares_.SetLimits(LimitsOf(setup_.config.limits, settings()));
    std::map<std::string, Quota> quotas;
    for (const Token& token : setup_.tokens.value_or(std::vector<Token>())) {
      quotas[token.caller.token] = token.caller.quota;
    }
    shares_.SetQuotas(quotas);
    authenticator_.SetTokens(setup_.tokens);
    if (server_ != nullptr) server_->RecheckCalls();
    if (!setup_.tls) return;
    if (server_ != nullptr) server_->SetTls(*setup_.tls);
    http_.SetTls(*setup_.tls);
    Note(&Condition::certificate_expiry, setup_.tls->expiry);
  }

  void ReloadIfDue(bool was_told) {
    if (was_told || (!flags_.lease && watching_.IsDue() && watch_.HasSettledAfterChange())) {
      Reload(was_told ? Catalog::Reopen::kAll : Catalog::Reopen::kFailed);
    }
  }

  void CheckMixtures(const std::vector<Catalog::Listing>& listings) {
    uint64_t revision = 0;
    for (const Catalog::Listing& listing : listings) revision = std::max(revision, listing.revision);
    if (std::exchange(mixtures_checked_at_, revision) == revision) return;
    const std::vector<absl::Status> before = std::exchange(failed_mixtures_, FailedMixtures(catalog_));
    for (const absl::Status& failure : failed_mixtures_) {
      if (std::ranges::count(before, failure) == 0) LogError(failure.message());
    }
  }

  void AnswerReload(const std::vector<Catalog::Listing>& listings) {
    absl::Status status = reload_refusal_;
    for (const Catalog::Listing& listing : listings) {
      status.Update(listing.reopening);
      status.Update(listing.result->status());
    }
    for (const absl::Status& failure : failed_mixtures_) status.Update(failure);
    reload_requests_.Answer(status);
  }

  void Maintain() {
    load_.Sample();
    if (!flags_.lease && following_.IsDue()) {
      v1::GetStatusRequest request;
      request.set_summary(true);
      job_log_.Update(StatusFor(feed_, load_, Caller(), request).value_or(v1::GetStatusResponse()));
    }
    if (scanning_.IsDue()) catalog_.Maintain();
    if (!flags_.lease && retrying_.IsDue()) catalog_.Apply(setup_.config.datasets, Catalog::Reopen::kFailed);
    if (closing_.IsDue()) {
      files_.disk.CloseCells();
      encoders_.Trim();
    }
    TouchLocks();
    systemd_.Alive();
  }

  void Reload(Catalog::Reopen reopen) {
    const bool is_ready = condition().is_ready;
    if (is_ready) systemd_.Reloading();
    watch_ = {};
    absl::StatusOr<Setup> next = LoadSetup(flags_, &settings(), watch_);
    if (const absl::Status loaded = next.ok() ? encoders_.Apply(next->config.tokenizers) : absl::OkStatus();
        !loaded.ok()) {
      next = loaded;
    }
    std::string status = "listening on " + server_->address();
    const bool is_good = next.ok();
    reload_refusal_ = next.status();
    if (is_good) {
      setup_ = *std::move(next);
    } else {
      // One bad file must not keep a token from being revoked, or a certificate from being renewed.
      RenewSecrets(setup_, watch_);
      status = absl::StrCat("the reload is refused, and the old configuration stays: ", next.status().message());
    }
    Apply();
    catalog_.Apply(setup_.config.datasets, reopen);
    mixtures_checked_at_.reset();
    Note(&Condition::has_reloaded_well, is_good);
    is_good ? LogInfo("reloaded") : LogError(status);
    if (is_ready) systemd_.Ready(status);
  }

  // A second signal to stop ends the wait.
  void Drain(bool waits) {
    LogInfo("stopping");
    Note(&Condition::is_ready, false);
    systemd_.Stopping();
    server_->Drain();
    const Clock::time_point end = Clock::now() + seconds(waits ? settings().drain_seconds.value_or(0) : 0);
    for (int signal = -1; Clock::now() < end && signal != SIGINT && signal != SIGTERM;
         signal = AwaitSignal(kTick).si_signo) {
      systemd_.Alive();
    }
  }

  // So that a daemon that has deadlocked stops saying that it is alive.
  void TouchLocks() const {
    registry_.Find(0);
    shares_.seats();
    cache_.used_bytes();
    server_->refusals();
  }

  HttpPort::Answer AnswerHttp(const std::string& path, const Proof& proof) const {
    if (path == "/healthz") {
      TouchLocks();
      return {200, "alive\n"};
    }
    if (path == "/readyz") {
      return condition().is_ready && can_stand_in_
                 ? HttpPort::Answer{200, "ready\n"}
                 : HttpPort::Answer{503, "not ready: it is starting or stopping, or a dataset has failed\n"};
    }
    if (path != "/metrics" && !IsOfStatusPage(path)) {
      return {404, "there is no such page; ask for /, /metrics, /healthz or /readyz\n"};
    }
    const absl::StatusOr<Caller> caller = authenticator_.Identify(proof);
    if (!caller.ok()) return {401, "this needs what any client does; send a bearer token or a certificate\n"};
    if (path != "/metrics") return AnswerStatusPage(path, *caller, feed_, load_, job_log_);
    if (!caller->sees_all_jobs) return {403, "this token does not see every job; use one with status = true\n"};
    return {200, FormatMetrics(feed_, *server_, condition())};
  }

  const Flags& flags_;
  Setup setup_;  // The main thread's alone.
  FileWatch watch_;
  FileResources& files_;
  Encoders& encoders_;
  MemoryBudget budget_;
  UnitCache cache_;
  ThreadPool threads_;
  Load load_;
  Shares shares_;
  Catalog catalog_;
  Registry registry_;
  Feed feed_;
  Authenticator authenticator_;
  HttpPort http_;
  Systemd systemd_;
  CatalogLog log_;
  JobLog job_log_;
  ReloadRequests reload_requests_;
  absl::Status reload_refusal_;
  std::vector<absl::Status> failed_mixtures_;
  std::optional<uint64_t> mixtures_checked_at_;  // The catalog's revision.
  std::unique_ptr<Server> server_;
  Every watching_{milliseconds(500)};
  Every scanning_{milliseconds(500)};
  Every following_{JobLog::kInterval};
  Every closing_{seconds(2)};
  Every retrying_{seconds(60)};
  mutable std::mutex mutex_;
  Condition condition_;
  std::atomic<bool> can_stand_in_ = false;  // For another replica: it has once had every dataset.
};

}  // namespace

void BlockSignals() {
  const sigset_t signals = Signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void Serve(const Flags& flags, Setup setup, FileWatch watch, Indexing& indexing,
           const std::function<void(const absl::Status&)>& on_failure) {
  TuneProcess(setup.config.server.Threads());
  Daemon daemon(flags, std::move(setup), std::move(watch), indexing);
  const int code = daemon.Run(on_failure);
  std::cout.flush();
  using Handler = void (*)(int);
  signal(SIGALRM, code == 0 ? Handler([](int) { _exit(0); }) : Handler([](int) { _exit(1); }));
  alarm(3);
  daemon.Stop();
  _exit(code);
}

}  // namespace shardfeed::server
