#include "server/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "common/text.h"

namespace shardfeed::server {
namespace {

void Log(spdlog::level::level_enum level, absl::string_view message) {
  // Never destroyed, so that a thread may log while the process exits.
  static spdlog::logger* const logger = [] {
    auto* created = new spdlog::logger("shardfeed", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    created->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
    return created;
  }();
  logger->log(level, Printable(message));
}

}  // namespace

void LogInfo(absl::string_view message) { Log(spdlog::level::info, message); }
void LogWarning(absl::string_view message) { Log(spdlog::level::warn, message); }
void LogError(absl::string_view message) { Log(spdlog::level::err, message); }

}  // namespace shardfeed::server
