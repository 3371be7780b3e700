#include "client/transport/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "client/transport/secrets.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"

namespace shardfeed {

Outcome Outcome::Of(const grpc::Status& status, const grpc::ClientContext& context) {
  if (status.ok()) return {};
  const absl::Status converted(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  if (context.GetServerTrailingMetadata().count(kRefusedKey) > 0) {
    return {converted, true,
            !absl::IsInvalidArgument(converted) && !absl::IsOutOfRange(converted) && !absl::IsAborted(converted)};
  }
  if (absl::IsUnimplemented(converted)) {
    return {Unimplemented("the server is not a shardfeed daemon, or too old a one; check --server"), true, true};
  }
  if (absl::IsResourceExhausted(converted) && absl::StrContains(converted.message(), "larger than max")) {
    return {InvalidArgument("the request is over ", kLargestRequest >> 20, " MiB; ask for fewer ids at once"), true};
  }
  return {converted, false};
}

void Channel::Authorize(grpc::ClientContext& context) const {
  if (!token.empty()) context.AddMetadata(kAuthorizationKey, "Bearer " + token);
}

std::chrono::steady_clock::duration PollInterval(std::chrono::steady_clock::time_point began) {
  using Clock = std::chrono::steady_clock;
  return std::clamp<Clock::duration>((Clock::now() - began) / 2, std::chrono::milliseconds(50),
                                     std::chrono::seconds(1));
}

absl::StatusOr<Channel> Dial(const Replica& replica, const ClientOptions& options, bool has_spares,
                             Cancelled cancelled) {
  using Clock = std::chrono::steady_clock;
  // A channel of its own has no backoff left over from earlier failures, and no connection shared with other streams.
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, has_spares ? 2'000 : 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, has_spares ? 5'000 : 15'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Left to itself the receive window grows to many times the prefetch bound.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                   static_cast<int>(std::clamp<uint64_t>(options.prefetch_bytes / 4, 1 << 20, 1 << 28)));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 << 20);
  arguments.SetMaxReceiveMessageSize(256 << 20);  // For a large status.

  const Credentials& credentials = options.credentials;
  SF_ASSIGN_OR_RETURN(const Secrets secrets, ReadSecrets(credentials));
  const bool uses_tls = credentials.tls && !replica.host.empty();
  const std::string& name = credentials.tls_server_name.empty() ? replica.host : credentials.tls_server_name;
  if (uses_tls) arguments.SetSslTargetNameOverride(name);
  const Channel channel{
      grpc::CreateCustomChannel(
          replica.target,
          uses_tls ? grpc::SslCredentials({secrets.ca, secrets.key, secrets.cert}) : grpc::InsecureChannelCredentials(),
          arguments),
      replica.target, secrets.token};

  const Clock::time_point began = Clock::now();
  const Clock::time_point deadline =
      began +
      std::clamp<std::chrono::milliseconds>(options.connect_timeout, std::chrono::seconds(1), std::chrono::seconds(10));
  while (!cancelled()) {
    const grpc_connectivity_state state = channel.grpc->GetState(true);
    if (state != GRPC_CHANNEL_IDLE && state != GRPC_CHANNEL_CONNECTING) return channel;
    if (Clock::now() >= deadline) break;  // After the look, since it may be this process that was held up.
    channel.grpc->WaitForStateChange(
        state, std::chrono::system_clock::now() + std::min(PollInterval(began), deadline - Clock::now()));
  }
  return absl::UnavailableError("no answer");
}

std::string ExplainLoss(const absl::Status& status, bool uses_tls, absl::string_view way_out) {
  // gRPC wraps the cause in several layers, each ending in a colon.
  const absl::string_view message = status.message();
  const size_t colon = message.rfind(": ");
  const std::string cause = Printable(colon == absl::string_view::npos ? message : message.substr(colon + 2));
  const auto says = [&](absl::string_view words) { return absl::StrContains(message, words); };
  const bool was_shut_out =
      says("failed to connect") && (says("Socket closed") || says("reset by peer") || says("Broken pipe"));
  if (uses_tls && cause.empty()) {
    return "(TLS can't be set up); check that --tls-key is the key of --tls-cert, and that --tls-ca is whole";
  }
  if (says("Permission denied")) {
    way_out = "this user may not open the socket, so run as the daemon's user, or have the daemon use tokens or a port";
  } else if (uses_tls && says("Peer name")) {
    way_out = "use a name that is in the daemon's certificate, or give that as --tls-server-name";
  } else if (uses_tls && (was_shut_out || says("andshake") || says("TSI_") || says("Empty update"))) {
    way_out = "check that the daemon has TLS on, that --tls-ca has its authority, and any --tls-cert and --tls-key";
  } else if (was_shut_out) {
    way_out = "if the daemon has TLS on, give --tls or --tls-ca";
  }
  return absl::StrCat("(", cause, "); ", way_out);
}

}  // namespace shardfeed
