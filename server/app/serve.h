#ifndef SHARDFEED_SERVER_APP_SERVE_H_
#define SHARDFEED_SERVER_APP_SERVE_H_

#include <functional>

#include "server/app/setup.h"
#include "server/inspection/indexing.h"

namespace shardfeed::server {

// Call before any thread starts, so that only Serve receives SIGHUP, SIGINT and SIGTERM.
void BlockSignals();

// Serves until it is told to stop, or every dataset has failed at the start, and then ends the process: a read that is
// stuck on a dead mount must not hold it up. `on_failure` gets each cause of a start that fails.
[[noreturn]] void Serve(const Flags& flags, Setup setup, FileWatch watch, Indexing& indexing,
                        const std::function<void(const absl::Status&)>& on_failure);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_SERVE_H_
