// How a group tells `shardfeed launch` which rank is at fault, since that rank may not be the first to exit.
#ifndef SHARDFEED_CLIENT_BLAME_H_
#define SHARDFEED_CLIENT_BLAME_H_

#include <cstdint>
#include <optional>
#include <string>

#include "common/handle.h"

namespace shardfeed {

// Holds the name of the launcher's abstract datagram socket.
inline constexpr char kLauncherVariable[] = "SHARDFEED_LAUNCHER";

class BlameListener {
 public:
  BlameListener();

  const std::string& name() const { return name_; }

  // The first rank that has been blamed. It does not block.
  std::optional<uint64_t> Culprit();

 private:
  const std::string name_;
  const Descriptor socket_;
  std::optional<uint64_t> culprit_;
};

// It does nothing if `launcher` is empty or has gone.
void Blame(const std::string& launcher, uint64_t rank);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_BLAME_H_
