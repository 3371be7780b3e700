#ifndef SHARDFEED_CLIENT_COLLECTIVE_GLOO_MESH_H_
#define SHARDFEED_CLIENT_COLLECTIVE_GLOO_MESH_H_

#include <gloo/context.h>

#include <memory>
#include <string>
#include <vector>

#include "client/collective/backend.h"

namespace shardfeed {

// A Gloo context whose waits another thread can end. Gloo's own closeConnections() leaves a pending call waiting until
// its timeout. Like the rest of Gloo it throws.
class GlooMesh : public gloo::Context {
 public:
  // Listens for each other rank on `host`.
  GlooMesh(int rank, int size, const std::string& host);

  // One for each rank.
  std::vector<std::string> Addresses();

  // It has no deadline of its own, but Abort ends it.
  void Connect(const std::vector<std::string>& addresses);

  // For all waits from now on.
  void SetDeadline(Deadline deadline);

  void Abort();

 private:
  class Transport;
  class Buffer;

  std::shared_ptr<Transport> transport_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_GLOO_MESH_H_
