#include "client/connection.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/address.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"

namespace shardfeed {
namespace {

constexpr std::chrono::milliseconds kFirstBackoff(50);
constexpr std::chrono::milliseconds kLongestBackoff(1000);

// gRPC wraps the cause in several layers, each ending in a colon.
std::string InnermostCause(absl::string_view message) {
  const size_t colon = message.rfind(": ");
  return Printable(colon == absl::string_view::npos ? message : message.substr(colon + 2));
}

}  // namespace

Outcome Outcome::Of(const grpc::Status& status, const grpc::ClientContext& context) {
  if (status.ok()) return {};
  const absl::Status converted(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  if (context.GetServerTrailingMetadata().count(kRefusedKey) > 0) return {converted, true};
  if (absl::IsUnimplemented(converted)) {
    return {Unimplemented("the server is not a shardfeed daemon, or too old a one; check --server"), true};
  }
  if (absl::IsResourceExhausted(converted) && converted.message().find("larger than max") != absl::string_view::npos) {
    return {InvalidArgument("the request is over 4 MiB; ask for fewer ids at once"), true};
  }
  return {converted, false};
}

Outcome NoAnswer() { return {absl::UnavailableError("no answer"), false}; }

absl::StatusOr<std::shared_ptr<Connection>> Connection::Create(ClientOptions options) {
  const char* variable = std::getenv("SHARDFEED_SERVER");
  const bool from_variable = options.server.empty() && variable != nullptr && variable[0] != '\0';
  if (options.server.empty()) options.server = from_variable ? variable : kDefaultAddress;
  auto connection = std::make_shared<Connection>();
  for (const absl::string_view text : absl::StrSplit(options.server, ',')) {
    const absl::StatusOr<Address> address = ParseAddress(absl::StripAsciiWhitespace(text));
    if (!address.ok()) return About(from_variable ? "SHARDFEED_SERVER" : "--server", address.status());
    connection->targets_.push_back(GrpcTarget(*address));
  }
  connection->options_ = std::move(options);
  return connection;
}

void Connection::Warn(absl::string_view text) const {
  if (options_.on_warning != nullptr) return options_.on_warning(text);
  std::cerr << absl::StrCat("shardfeed: warning: ", Printable(text), "\n");
}

absl::Status Connection::Call(absl::FunctionRef<Outcome(const std::shared_ptr<grpc::Channel>&)> call) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<grpc::Channel> channel = channel_;
  lock.unlock();
  Attempts attempts(*this, channel != nullptr);
  while (true) {
    if (channel == nullptr) channel = attempts.Connect([] { return false; });
    const Outcome outcome = channel == nullptr ? NoAnswer() : call(channel);
    if (outcome.status.ok() || outcome.was_refused) {
      lock.lock();
      channel_ = std::move(channel);
      return outcome.status;
    }
    channel = nullptr;
    SF_ASSIGN_OR_RETURN(const Attempts::Clock::duration pause, attempts.AfterFailure(outcome));
    std::this_thread::sleep_for(pause);
  }
}

Attempts::Attempts(const Connection& connection, bool has_connected)
    : connection_(connection), has_connected_(has_connected), backoff_(kFirstBackoff), random_(std::random_device()()) {
  if (!has_connected) failing_since_ = Clock::now();
}

std::shared_ptr<grpc::Channel> Attempts::Connect(absl::FunctionRef<bool()> cancelled) {
  // A channel of its own has no backoff left over from earlier failures, and no connection shared with other streams.
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 15'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Left to itself the receive window grows to many times the prefetch bound.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                   static_cast<int>(std::clamp<uint64_t>(connection_.options().prefetch_bytes / 4, 1 << 20, 1 << 28)));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 << 20);
  arguments.SetMaxReceiveMessageSize(256 << 20);  // For a large status.
  const std::vector<std::string>& targets = connection_.targets();
  std::shared_ptr<grpc::Channel> channel =
      grpc::CreateCustomChannel(targets[target_], grpc::InsecureChannelCredentials(), arguments);

  const std::chrono::milliseconds share = connection_.options().connect_timeout / static_cast<int64_t>(targets.size());
  const Clock::time_point deadline =
      Clock::now() + std::clamp<std::chrono::milliseconds>(share, std::chrono::seconds(1), std::chrono::seconds(10));
  while (Clock::now() < deadline && !cancelled()) {
    // A call on a channel that has failed ends at once, with the cause.
    const grpc_connectivity_state state = channel->GetState(true);
    if (state == GRPC_CHANNEL_READY || state == GRPC_CHANNEL_TRANSIENT_FAILURE) return channel;
    channel->WaitForStateChange(state, std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  }
  return nullptr;
}

void Attempts::NoteConnected() {
  if (!std::exchange(has_connected_, true)) NoteProgress();
}

void Attempts::NoteProgress() {
  failing_since_.reset();
  backoff_ = kFirstBackoff;
}

absl::StatusOr<Attempts::Clock::duration> Attempts::AfterFailure(const Outcome& outcome) {
  const ClientOptions& options = connection_.options();
  const std::chrono::milliseconds timeout = has_connected_ ? options.retry_timeout : options.connect_timeout;
  const std::chrono::duration<double> seconds = timeout;
  if (!failing_since_) failing_since_ = Clock::now();
  const std::chrono::duration<double> left = seconds - (Clock::now() - *failing_since_);
  if (left.count() <= 0) {
    if (outcome.was_refused) return outcome.status;
    const std::string cause = InnermostCause(outcome.status.message());
    return absl::UnavailableError(
        has_connected_ ? absl::StrCat("lost the server at ", Printable(options.server), " (", cause,
                                      "), and it did not come back within ", seconds.count(),
                                      " s; start it again, and resume from the last batch's state")
                       : absl::StrCat("no server answers at ", Printable(options.server), " (", cause,
                                      "); start shardfeed-server there, or set --server or SHARDFEED_SERVER"));
  }
  target_ = (target_ + 1) % connection_.targets().size();
  const std::chrono::duration<double> pause = backoff_ * std::uniform_real_distribution(0.5, 1.0)(random_);
  if (target_ == 0) backoff_ = std::min<std::chrono::duration<double>>(2 * backoff_, kLongestBackoff);
  return std::chrono::duration_cast<Clock::duration>(std::min(pause, left));
}

}  // namespace shardfeed
