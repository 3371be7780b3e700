// The daemon's own settings, from flags or the [server] and [limits] tables. docs/configuration.md explains each.
#ifndef SHARDFEED_SERVER_CONFIG_SETTINGS_H_
#define SHARDFEED_SERVER_CONFIG_SETTINGS_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/log.h"
#include "server/stream/job/limits.h"

namespace shardfeed::server {

struct ServerSettings {
  std::optional<std::string> listen;
  std::optional<std::string> metrics;
  std::optional<uint64_t> memory;
  std::optional<uint64_t> threads;
  std::optional<std::string> cache_dir;
  std::optional<uint64_t> cache_size;
  std::optional<LogFormat> log_format;
  std::optional<uint64_t> client_timeout_seconds;
  std::optional<uint64_t> drain_seconds;
  std::optional<std::string> tokens;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  std::optional<std::string> tls_client_ca;
  std::optional<bool> insecure;

  // With their defaults.
  std::string Listen() const;
  uint64_t Memory() const;
  size_t Threads() const;
  std::filesystem::path CacheFolder() const;  // Empty if there is none.
  uint64_t CacheSize() const;

  bool authenticates() const { return tokens || tls_client_ca; }

  // Sets whatever `flags` has.
  void Override(const ServerSettings& flags);

  // Puts back what can't change while the daemon runs, and returns the keys that differed.
  std::vector<std::string> KeepFixed(const ServerSettings& running);

  // Also refuses to be open to other hosts by accident.
  absl::Status Validate() const;

  bool operator==(const ServerSettings&) const = default;
};

absl::StatusOr<std::string> ParseListenAddress(const std::string& text);
absl::StatusOr<std::string> ParseMetricsAddress(const std::string& text);
absl::StatusOr<LogFormat> ParseLogFormat(const std::string& text);

struct LimitKey {
  const char* name;
  uint64_t Limits::*member;
  bool is_size = false;
};

inline constexpr auto kLimitKeys = std::to_array<LimitKey>({
    {"streams", &Limits::streams},
    {"job_streams", &Limits::job_streams},
    {"job_memory", &Limits::job_memory, true},
    {"batch_bytes", &Limits::batch_bytes, true},
    {"fetch_ids", &Limits::fetch_ids},
    {"jobs", &Limits::jobs},
    {"groups", &Limits::groups},
    {"joining_ranks", &Limits::joining_ranks},
});

using LimitSettings = std::map<std::string, uint64_t>;

Limits LimitsOf(const LimitSettings& given, const ServerSettings& server);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONFIG_SETTINGS_H_
