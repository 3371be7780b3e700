#ifndef SHARDFEED_SERVER_STREAM_MEAN_LENGTH_H_
#define SHARDFEED_SERVER_STREAM_MEAN_LENGTH_H_

#include "absl/status/statusor.h"
#include "server/stream/encoded_samples.h"

namespace shardfeed::server {

// The tokens that a source's sample gives on average, from 4,096 fixed ones. Stored states depend on every detail.
absl::StatusOr<double> MeanLength(const EncodedSamples::Job& job, const Selection::Source& source);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_MEAN_LENGTH_H_
