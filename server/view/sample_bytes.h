#ifndef SHARDFEED_SERVER_VIEW_SAMPLE_BYTES_H_
#define SHARDFEED_SERVER_VIEW_SAMPLE_BYTES_H_

#include "server/view/view.h"

namespace shardfeed::server {

// What each id takes while it comes from an encoder.
inline constexpr uint64_t kEncodingBytes = 12;

// Sets the worst and the usual bytes of a field whose shape, type and padding are settled.
void BoundSampleBytes(ViewField& view);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_SAMPLE_BYTES_H_
