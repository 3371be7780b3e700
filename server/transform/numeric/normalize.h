#ifndef SHARDFEED_SERVER_TRANSFORM_NUMERIC_NORMALIZE_H_
#define SHARDFEED_SERVER_TRANSFORM_NUMERIC_NORMALIZE_H_

#include <memory>

#include "server/transform/transform.h"

namespace shardfeed::server {

// It unpacks too, and gives float32.
std::unique_ptr<const Transform> MakeNormalize(const Field& field, ChannelScales scales);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_NUMERIC_NORMALIZE_H_
