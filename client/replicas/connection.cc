#include "client/replicas/connection.h"

#include <iostream>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/replicas/route.h"
#include "client/transport/secrets.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {

absl::StatusOr<std::shared_ptr<Connection>> Connection::Create(ClientOptions options, bool first_only) {
  const std::string variable = Variable("SHARDFEED_SERVER");
  const bool from_variable = options.server.empty() && !variable.empty();
  if (options.server.empty()) options.server = from_variable ? variable : kDefaultAddress;
  auto connection = std::make_shared<Connection>();
  for (const absl::string_view text : absl::StrSplit(options.server, ',')) {
    const absl::StatusOr<Address> address = ParseAddress(absl::StripAsciiWhitespace(text));
    if (!address.ok()) return About(from_variable ? "SHARDFEED_SERVER" : "--server", address.status());
    connection->addresses_.push_back(*address);
  }
  SF_ASSIGN_OR_RETURN(options.credentials, CompleteCredentials(options.credentials));
  connection->options_ = std::move(options);
  connection->first_only_ = first_only;
  return connection;
}

std::shared_ptr<Connection> Connection::Only(const Replica& replica) const {
  auto connection = std::make_shared<Connection>();
  connection->options_ = options_;
  connection->only_ = replica;
  return connection;
}

std::vector<Replica> Connection::Replicas() const {
  if (only_) return {*only_};
  std::vector<Replica> replicas = ResolveReplicas(addresses_);
  if (first_only_) replicas.resize(1);
  return replicas;
}

void Connection::Warn(absl::string_view text) const {
  if (options_.on_warning != nullptr) return options_.on_warning(Printable(text));
  std::cerr << absl::StrCat("shardfeed: warning: ", Printable(text), "\n");
}

bool Connection::has_connected() const {
  std::lock_guard lock(mutex_);
  return !kept_.empty();
}

std::vector<uint64_t> Connection::VersionsOf(const std::string& sources) const {
  std::lock_guard lock(mutex_);
  return versions_.contains(sources) ? versions_.at(sources) : std::vector<uint64_t>();
}

void Connection::KeepVersions(const std::string& sources, std::vector<uint64_t> versions) const {
  std::lock_guard lock(mutex_);
  versions_[sources] = std::move(versions);
}

absl::Status Connection::Call(Caller call) {
  const auto connect = [this](Route& route, Channel& channel) {
    return route.ConnectToAny(
        Replicas(), [] { return false; }, channel);
  };
  Subject subject{.connect = connect};
  return Call(subject, call);
}

absl::Status Connection::Call(Subject& subject, Caller call) {
  constexpr size_t kMostKept = 64;
  const std::string& key = subject.key;
  std::unique_lock lock(mutex_);
  const auto found = kept_.contains(key) ? kept_.find(key) : kept_.find("");
  Kept kept = found == kept_.end() ? Kept() : found->second;
  lock.unlock();
  subject.identity = kept.identity;

  Route route(*this, kept.channel.grpc != nullptr);
  if (kept.channel.grpc != nullptr) {
    const Outcome outcome = call(kept.channel);
    // A new connection has the token that is in its file now.
    const bool may_mend = absl::IsUnauthenticated(outcome.status) || (outcome.only_here && kept.identity);
    if (outcome.status.ok() || (outcome.was_refused && !may_mend)) return outcome.status;
  }
  while (true) {
    Outcome outcome = subject.connect(route, kept.channel);
    if (outcome.status.ok()) outcome = call(kept.channel);
    if (outcome.status.ok()) break;
    const absl::StatusOr<Route::Clock::duration> pause = route.AfterFailure(outcome);
    if (!pause.ok()) return pause.status();
    std::this_thread::sleep_for(*pause);
  }
  kept.identity = subject.identity;
  lock.lock();
  if (kept_.size() % kMostKept == 0) {
    for (auto& [other_key, other] : kept_) other.channel = {};  // Their pins stay.
  }
  kept_[kept.identity ? key : ""] = std::move(kept);
  return absl::OkStatus();
}

}  // namespace shardfeed
