#ifndef SHARDFEED_TESTS_SUPPORT_DATASETS_H_
#define SHARDFEED_TESTS_SUPPORT_DATASETS_H_

#include <memory>
#include <string>

#include "server/dataset/dataset.h"
#include "tests/support/testing.h"

namespace shardfeed::server {

// Opens datasets of files in a folder of their own, with no helpers.
class DatasetTest : public ::testing::Test {
 protected:
  absl::StatusOr<std::shared_ptr<const Dataset>> Open(const std::string& pattern, DatasetConfig config = {}) {
    config.name = "d";
    config.folder = folder_.path();
    config.patterns = {{pattern}};
    IndexProgress progress;
    return Dataset::Open(std::move(config), store_, threads_, progress);
  }

  TemporaryFolder folder_;
  FileResources files_{8, "", 0, 0};
  HelperPool helpers_{"", 1};
  IndexStore store_{folder_.path() / "cache", helpers_, files_};
  ThreadPool threads_{1};
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_TESTS_SUPPORT_DATASETS_H_
