#ifndef SHARDFEED_SERVER_STREAM_JOB_LIMITS_H_
#define SHARDFEED_SERVER_STREAM_JOB_LIMITS_H_

#include <cstdint>

#include "common/arithmetic.h"

namespace shardfeed::server {

// The [limits] table. docs/configuration.md explains each key.
struct Limits {
  uint64_t streams = 4096;
  uint64_t job_streams = 3072;
  uint64_t job_memory = kSaturated;
  uint64_t batch_bytes = uint64_t{4} << 30;
  uint64_t fetch_ids = 1'000'000;
  uint64_t jobs = 1024;
  uint64_t groups = 1024;
  uint64_t joining_ranks = 16'384;
  uint64_t client_timeout_seconds = 90;  // The server's own setting.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_JOB_LIMITS_H_
