#ifndef SHARDFEED_CLIENT_CLI_PREVIEW_H_
#define SHARDFEED_CLIENT_CLI_PREVIEW_H_

#include <string>

#include "absl/status/status.h"
#include "shardfeed/client.h"

namespace shardfeed {

// Takes out what only turns pictures into a model's numbers. It fails if the view has no pictures.
absl::Status PrepareForPreview(View& view);

// Saves a batch's pictures as one PNG file. Each sample's are side by side, and a mask's values are given colours.
absl::Status SavePreview(const Batch& batch, const View& view, const std::string& path);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_PREVIEW_H_
