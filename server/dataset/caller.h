#ifndef SHARDFEED_SERVER_DATASET_CALLER_H_
#define SHARDFEED_SERVER_DATASET_CALLER_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace shardfeed::server {

// Of all of a token's requests together; 0 for no limit.
struct Quota {
  uint64_t streams = 0;
  uint64_t memory = 0;
  double cores = 0;

  bool operator==(const Quota&) const = default;
};

// Who makes a request. As it is made, it is anybody on a daemon that has no tokens.
struct Caller {
  std::string token;                              // Its name.
  std::optional<std::set<std::string>> datasets;  // Nothing for all.
  bool sees_all_jobs = true;
  bool is_admin = false;
  Quota quota;

  bool MayRead(const std::string& dataset) const { return !datasets || datasets->contains(dataset); }
  bool operator==(const Caller&) const = default;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_CALLER_H_
