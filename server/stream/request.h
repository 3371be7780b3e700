#ifndef SHARDFEED_SERVER_STREAM_REQUEST_H_
#define SHARDFEED_SERVER_STREAM_REQUEST_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/dataset/caller.h"
#include "server/plan/origin.h"
#include "server/plan/schedule.h"
#include "shardfeed/batching.h"
#include "shardfeed/view.h"

namespace shardfeed::server {

// Who asks, and what they expect.
struct Asker {
  Caller caller;
  std::optional<uint64_t> identity;  // The view's.
  std::vector<uint64_t> versions;
};

struct StreamRequest {
  std::string dataset;
  View view;
  std::string job;
  std::string run;
  std::string peer;
  OrderRequest order;
  Sharding sharding;
  uint64_t worker_id = 0;
  uint64_t num_workers = 1;
  uint64_t epochs = 1;
  std::optional<uint64_t> skip_steps;  // By default worker_id.
  uint64_t max_batches = kSaturated;
  bool client_reports = false;
  bool open_ended = false;  // In place of `epochs`. A client that leaves at an epoch's end has finished.
  Asker asker;
  Batching batching;
  bool count_steps = false;
  std::optional<uint64_t> end_epoch;  // In place of `epochs` too.
  bool pins_version = false;          // Even if it has no batches.
  uint64_t max_bad_samples = 0;
  uint64_t ranks_expected = 0;
  std::string host;
  std::chrono::milliseconds age{};
};

struct FetchRequest {
  std::string dataset;
  View view;
  std::vector<uint64_t> ids;
  bool within_subset = false;  // Then `ids` count the view's samples from 0.
  Asker asker;
};

inline absl::Status ClientLeft() { return absl::CancelledError("the client left"); }

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_REQUEST_H_
