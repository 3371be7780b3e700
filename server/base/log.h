// The daemon's log, on standard error. Thread-safe.
#ifndef SHARDFEED_SERVER_BASE_LOG_H_
#define SHARDFEED_SERVER_BASE_LOG_H_

#include <cstdint>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

enum class LogFormat : uint8_t { kText, kJson };

// Call before any thread starts.
void SetLogFormat(LogFormat format);

// A message is always one line of plain text, whatever it holds.
void LogInfo(absl::string_view message);
void LogWarning(absl::string_view message);
void LogError(absl::string_view message);

// On standard output, for whoever has started the daemon: as it is, or among JSON logs as one of them.
void PrintNews(absl::string_view message);

// What starts an error's line, so that systemd's journal files it as one. Empty if standard error goes elsewhere.
const char* ErrorPrefix();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_LOG_H_
