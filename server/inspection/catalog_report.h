// Telling people how the opening of datasets goes.
#ifndef SHARDFEED_SERVER_INSPECTION_CATALOG_REPORT_H_
#define SHARDFEED_SERVER_INSPECTION_CATALOG_REPORT_H_

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "server/view/catalog.h"

namespace shardfeed::server {

// Logs each outcome once, and now and then the progress of what takes long. One thread at a time.
class CatalogLog {
 public:
  // Until it has logged progress, it holds back errors if there is nothing but those: they may end the daemon.
  void Update(const std::vector<Catalog::Listing>& listings);

 private:
  using Clock = std::chrono::steady_clock;

  std::map<std::string, uint64_t> revisions_;
  Clock::time_point next_progress_ = Clock::now() + std::chrono::seconds(2);
};

// Of a catalog that has settled: why each mixture that can't be served can't.
std::vector<absl::Status> FailedMixtures(const Catalog& catalog);

bool AnyIsServed(const std::vector<Catalog::Listing>& listings);

// Waits for the datasets and prints a line for each. Returns whether all can be served.
bool PrintCheck(const Catalog& catalog);

// Prints the one line that an error gets.
void PrintError(const absl::Status& status);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_INSPECTION_CATALOG_REPORT_H_
