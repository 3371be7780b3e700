#ifndef SHARDFEED_SERVER_DATASET_CALLER_H_
#define SHARDFEED_SERVER_DATASET_CALLER_H_

#include <optional>
#include <set>
#include <string>

namespace shardfeed::server {

// Who makes a request. As it is made, it is anybody on a daemon that has no tokens.
struct Caller {
  std::string token;                              // Its name.
  std::optional<std::set<std::string>> datasets;  // Nothing for all.
  bool sees_all_jobs = true;

  bool MayRead(const std::string& dataset) const { return !datasets || datasets->contains(dataset); }
  bool operator==(const Caller&) const = default;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_CALLER_H_
