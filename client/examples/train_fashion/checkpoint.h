#ifndef SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_CHECKPOINT_H_
#define SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_CHECKPOINT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fashion {

struct Checkpoint {
  int64_t samples_seen = 0;
  std::string state;           // The stream's.
  std::vector<float> numbers;  // The weights, then their velocities.
};

// By rename, so that a kill leaves the last one whole.
void Save(const Checkpoint& checkpoint, const std::string& path);

// Nothing if there is no such file.
std::optional<Checkpoint> Load(const std::string& path);

}  // namespace fashion

#endif  // SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_CHECKPOINT_H_
