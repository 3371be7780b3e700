#ifndef SHARDFEED_SERVER_STORAGE_HUB_DATASET_CARD_H_
#define SHARDFEED_SERVER_STORAGE_HUB_DATASET_CARD_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace shardfeed::server {

// Patterns of files, by split.
using SplitPatterns = std::map<std::string, std::vector<std::string>>;

// One of the `configs` in a dataset's card.
struct CardConfig {
  std::string name;
  bool is_default = false;
  std::string folder;                   // Empty, or ending in '/'.
  SplitPatterns splits;                 // Relative to the folder. Empty if the files' names are to tell.
  std::vector<std::string> other_keys;  // Which say how its files are to be read.
};

// The YAML at the top of a README.md. Empty if there is none.
std::string FrontMatter(absl::string_view readme);

// Errors give the cause and the way out.
absl::StatusOr<std::vector<CardConfig>> ReadCardConfigs(const std::string& yaml);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_HUB_DATASET_CARD_H_
