#include "server/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "common/small_file.h"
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

// The variable is inherited, so it names the stream.
bool GoesToJournal() {
  struct stat info {};
  return fstat(STDERR_FILENO, &info) == 0 && Variable("JOURNAL_STREAM") == absl::StrCat(info.st_dev, ":", info.st_ino);
}

class JournalPriority : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& entry, const std::tm&, spdlog::memory_buf_t& out) override {
    out.append(std::string_view(entry.level == spdlog::level::err    ? "<3>"
                                : entry.level == spdlog::level::warn ? "<4>"
                                                                     : "<6>"));
  }

  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<JournalPriority>(); }
};

std::unique_ptr<spdlog::formatter> FormatterFor(LogFormat format, bool is_for_journal) {
  const bool is_json = format == LogFormat::kJson;
  auto formatter = std::make_unique<spdlog::pattern_formatter>(is_json ? spdlog::pattern_time_type::utc
                                                                       : spdlog::pattern_time_type::local);
  formatter->add_flag<JsonMessage>('*').add_flag<JournalPriority>('~');
  const char* const text = is_for_journal ? "%l: %v" : "%Y-%m-%d %H:%M:%S.%e %l: %v";  // The journal has the time.
  formatter->set_pattern(absl::StrCat(
      is_for_journal ? "%~" : "", is_json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%*})" : text));
  return formatter;
}

spdlog::logger& NewsLogger() {
  static spdlog::logger* const logger = new spdlog::logger("news", std::make_shared<spdlog::sinks::stdout_sink_mt>());
  return *logger;
}

// Never destroyed, so that a thread may log while the process exits.
spdlog::logger& Logger() {
  static spdlog::logger* const logger = [] {
    auto* created = new spdlog::logger("shardfeed", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    created->set_formatter(FormatterFor(LogFormat::kText, false));
    return created;
  }();
  return *logger;
}

}  // namespace

void SetLogFormat(LogFormat format) {
  Logger().set_formatter(FormatterFor(format, GoesToJournal()));
  format == LogFormat::kJson ? NewsLogger().set_formatter(FormatterFor(format, false)) : NewsLogger().set_pattern("%v");
}

void PrintNews(absl::string_view message) { NewsLogger().log(spdlog::level::info, std::string(message)); }

const char* ErrorPrefix() { return GoesToJournal() ? "<3>" : ""; }

void LogInfo(absl::string_view message) { Logger().log(spdlog::level::info, Printable(message)); }
void LogWarning(absl::string_view message) { Logger().log(spdlog::level::warn, Printable(message)); }
void LogError(absl::string_view message) { Logger().log(spdlog::level::err, Printable(message)); }

}  // namespace shardfeed::server
