// A fuzz target for each kind of bytes that the daemon parses itself.
#ifndef SHARDFEED_TESTS_FUZZ_TARGETS_H_
#define SHARDFEED_TESTS_FUZZ_TARGETS_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

struct FuzzTarget {
  const char* name;

  // Returns whether the input was accepted. It aborts if what was accepted is not sound.
  bool (*run)(absl::string_view input);

  // Inputs that are accepted.
  std::vector<std::string> (*seeds)();
};

std::vector<FuzzTarget> FuzzTargets();

// In seeds.cc.
std::vector<std::string> ChunkSeeds();
std::vector<std::string> HeapSeeds();
std::vector<std::string> IndexSeeds();
std::vector<std::string> NpySeeds();
std::vector<std::string> PictureSeeds();
std::vector<std::string> StateSeeds();
std::vector<std::string> StepsSeeds();
std::vector<std::string> TarSeeds();
std::vector<std::string> TextSeeds();

}  // namespace shardfeed::server

#endif  // SHARDFEED_TESTS_FUZZ_TARGETS_H_
