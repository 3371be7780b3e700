#include "server/config/settings.h"

#include <algorithm>
#include <utility>

#include "common/address.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/machine.h"
#include "server/rpc/listen_address.h"

namespace shardfeed::server {
namespace {

using Self = ServerSettings;

template <typename Visit>
void ForEachFixed(Visit visit) {
  visit("listen", &Self::listen);
  visit("metrics", &Self::metrics);
  visit("memory", &Self::memory);
  visit("threads", &Self::threads);
  visit("cache_dir", &Self::cache_dir);
  visit("cache_size", &Self::cache_size);
  visit("log_format", &Self::log_format);
  visit("client_timeout_seconds", &Self::client_timeout_seconds);
}

absl::Status CheckRange(const char* name, std::optional<uint64_t> value, uint64_t least, uint64_t most) {
  if (!value || (*value >= least && *value <= most)) return absl::OkStatus();
  return InvalidArgument(name, " is ", *value, "; give from ", least, " to ", FormatCount(most));
}

}  // namespace

std::string Self::Listen() const { return listen.value_or(kDefaultAddress); }
uint64_t Self::Memory() const { return memory ? *memory : UsableMemory() / 4; }
size_t Self::Threads() const { return threads ? *threads : UsableCores(); }
uint64_t Self::CacheSize() const { return cache_size.value_or(uint64_t{20} << 30); }

std::filesystem::path Self::CacheFolder() const {
  if (cache_dir) return cache_dir->empty() ? "" : std::filesystem::absolute(*cache_dir);
  if (const std::string cache = Variable("XDG_CACHE_HOME"); cache.starts_with('/')) return cache + "/shardfeed";
  const std::string home = Variable("HOME");
  return home.starts_with('/') ? home + "/.cache/shardfeed" : "";
}

void Self::Override(const Self& flags) {
  const auto take = [&](auto... members) {
    ((this->*members = flags.*members ? flags.*members : this->*members), ...);
  };
  ForEachFixed([&](const char*, auto member) { take(member); });
  take(&Self::drain_seconds, &Self::tokens, &Self::tls_cert, &Self::tls_key, &Self::tls_client_ca, &Self::insecure);
}

std::vector<std::string> Self::KeepFixed(const Self& running) {
  std::vector<std::string> changed;
  ForEachFixed([&](const char* key, auto member) {
    if (std::exchange(this->*member, running.*member) != running.*member) changed.emplace_back(key);
  });
  return changed;
}

absl::Status Self::Validate() const {
  if (memory == 0) return InvalidArgument("--memory is 0; give a size such as 4G");
  SF_RETURN_IF_ERROR(CheckRange("--threads", threads, 1, 4096));
  SF_RETURN_IF_ERROR(CheckRange("--client-timeout-seconds", client_timeout_seconds, 3, 86'400));
  SF_RETURN_IF_ERROR(CheckRange("--drain-seconds", drain_seconds, 0, 3600));
  if (tls_cert.has_value() != tls_key.has_value() || (tls_client_ca && !tls_cert)) {
    return InvalidArgument("TLS is only partly set; give both --tls-cert and --tls-key");
  }
  if (tls_client_ca && Listen().starts_with("unix:")) {
    return InvalidArgument(
        "a Unix socket has no TLS, so clients can't show certificates; use --tokens in place of --tls-client-ca");
  }
  for (const std::string& address : {Listen(), metrics.value_or("")}) {
    if (authenticates() || insecure == true || !IsBeyondLoopback(address)) continue;
    return InvalidArgument(Printable(address), " is not on loopback, and anybody who reaches it would be served; ",
                           "give --tokens or --tls-client-ca, or --insecure if the network is trusted");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ParseListenAddress(const std::string& text) {
  SF_RETURN_IF_ERROR(ParseAddress(text).status());
  return text;
}

absl::StatusOr<std::string> ParseMetricsAddress(const std::string& text) {
  if (text.starts_with("unix:")) return InvalidArgument("metrics are served only over TCP; write HOST:PORT");
  return ParseListenAddress(text);
}

absl::StatusOr<LogFormat> ParseLogFormat(const std::string& text) {
  if (text == "text" || text == "json") return text == "text" ? LogFormat::kText : LogFormat::kJson;
  return InvalidArgument(Quoted(text), " is not a format of the log; choose text or json");
}

Limits LimitsOf(const LimitSettings& given, const ServerSettings& server) {
  // Files have half of the descriptors, and a stream in shared memory takes three.
  constexpr uint64_t kOwnDescriptors = 64;
  const uint64_t spare = std::max(DescriptorLimit() / 2, 2 * kOwnDescriptors) - kOwnDescriptors;
  Limits limits;
  limits.streams = given.contains("streams") ? given.at("streams") : std::min(limits.streams, spare / 3);
  limits.client_timeout_seconds = server.client_timeout_seconds.value_or(limits.client_timeout_seconds);
  limits.job_streams = limits.streams - limits.streams / 4;
  if (server.authenticates() || server.insecure == true) limits.job_memory = server.Memory() / 4 * 3;
  for (const LimitKey& key : kLimitKeys) {
    if (given.contains(key.name)) limits.*key.member = given.at(key.name);
  }
  return limits;
}

}  // namespace shardfeed::server
