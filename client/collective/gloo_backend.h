#ifndef SHARDFEED_CLIENT_COLLECTIVE_GLOO_BACKEND_H_
#define SHARDFEED_CLIENT_COLLECTIVE_GLOO_BACKEND_H_

#include <memory>

#include "client/collective/backend.h"

namespace shardfeed {

// For host memory, over TCP.
std::unique_ptr<Backend> MakeGlooBackend();

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_GLOO_BACKEND_H_
