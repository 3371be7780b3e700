#ifndef SHARDFEED_SERVER_APP_SERVE_H_
#define SHARDFEED_SERVER_APP_SERVE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/app/indexing.h"
#include "server/catalog/dataset_config.h"

namespace shardfeed::server {

// Call before any thread starts, so that only Serve receives SIGINT and SIGTERM.
void BlockStopSignals();

struct ServeOptions {
  std::string address;
  uint64_t memory = 0;
  std::function<void(const absl::Status&)> on_failure;  // Gets each cause of a start that fails.
};

// Serves until one of those signals, or until every dataset has failed, and then ends the process: a read that is stuck
// on a dead mount must not hold it up.
[[noreturn]] void Serve(const std::vector<DatasetConfig>& datasets, const ServeOptions& options, Indexing& indexing);

// Opens each dataset and prints a line for it. Returns whether all can be served.
bool Check(const std::vector<DatasetConfig>& datasets, Indexing& indexing);

// Prints the one line that an error gets.
void PrintError(const absl::Status& status);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_SERVE_H_
