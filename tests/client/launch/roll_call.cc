// A rank that finds its place by itself. Rank 0 prints a line of each rank's samples, which it gathers through a group.
#include <iostream>

#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "shardfeed/client.h"
#include "shardfeed/group.h"

namespace shardfeed {
namespace {

absl::Status CallRoll() {
  SF_ASSIGN_OR_RETURN(Group group, Group::Join());
  SF_ASSIGN_OR_RETURN(const Client client, Client::Create());
  SF_ASSIGN_OR_RETURN(Stream stream, client.Open({.job = "roll-call"}));
  std::string own;
  while (true) {
    SF_ASSIGN_OR_RETURN(const std::optional<Batch> batch, stream.Next());
    if (!batch) break;
    for (uint64_t i = 0; i < batch->valid; ++i) absl::StrAppend(&own, " ", batch->ids[i]);
  }
  SF_ASSIGN_OR_RETURN(const std::vector<std::string> all, group.AllGatherBytes(own));
  for (size_t rank = 0; group.is_master() && rank < all.size(); ++rank) std::cout << "gathered:" << all[rank] << "\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace shardfeed

int main() {
  const absl::Status status = shardfeed::CallRoll();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
