#include "checkpoint.h"

#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "network.h"

namespace fashion {
namespace {

constexpr char kMark[] = "train_fashion-1";
constexpr std::streamsize kBytes = sizeof(float) * 2 * kWeights;

}  // namespace

void Save(const Checkpoint& checkpoint, const std::string& path) {
  const std::string partial = path + ".partial";
  std::ofstream file(partial, std::ios::binary);
  file << kMark << ' ' << checkpoint.samples_seen << ' ' << checkpoint.state << '\n';
  file.write(reinterpret_cast<const char*>(checkpoint.numbers.data()), kBytes);
  file.close();
  if (!file) throw std::runtime_error(partial + ": it can't be written; check its folder and the disk");
  std::filesystem::rename(partial, path);
}

std::optional<Checkpoint> Load(const std::string& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  std::string mark;
  Checkpoint checkpoint{.numbers = std::vector<float>(kBytes / sizeof(float))};
  file >> mark >> checkpoint.samples_seen >> checkpoint.state;
  file.ignore().read(reinterpret_cast<char*>(checkpoint.numbers.data()), kBytes);
  if (!file || mark != kMark) {
    throw std::runtime_error(path + ": it is not a whole checkpoint of this program; remove it");
  }
  return checkpoint;
}

}  // namespace fashion
