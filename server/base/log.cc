#include "server/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "common/text.h"

namespace shardfeed::server {
namespace {

class JsonMessage : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& entry, const std::tm&, spdlog::memory_buf_t& out) override {
    out.append(DoubleQuoted({entry.payload.data(), entry.payload.size()}));
  }

  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<JsonMessage>(); }
};

// Never destroyed, so that a thread may log while the process exits.
spdlog::logger& Logger() {
  static spdlog::logger* const logger = [] {
    auto* created = new spdlog::logger("shardfeed", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    created->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
    return created;
  }();
  return *logger;
}

}  // namespace

void SetLogFormat(LogFormat format) {
  if (format == LogFormat::kText) return;
  auto json = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  json->add_flag<JsonMessage>('*').set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%*})");
  Logger().set_formatter(std::move(json));
}

void LogInfo(absl::string_view message) { Logger().log(spdlog::level::info, Printable(message)); }
void LogWarning(absl::string_view message) { Logger().log(spdlog::level::warn, Printable(message)); }
void LogError(absl::string_view message) { Logger().log(spdlog::level::err, Printable(message)); }

}  // namespace shardfeed::server
