#ifndef SHARDFEED_SERVER_STREAM_SOURCE_SOURCE_USE_H_
#define SHARDFEED_SERVER_STREAM_SOURCE_SOURCE_USE_H_

#include <algorithm>
#include <cstdint>

namespace shardfeed::server {

// What has been sent of one of a mixture's sources.
struct SourceUse {
  void Add(const SourceUse& other) {
    *this = {samples + other.samples, tokens + other.tokens, std::max(passes, other.passes)};
  }

  uint64_t samples = 0;
  uint64_t tokens = 0;
  double passes = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_SOURCE_SOURCE_USE_H_
