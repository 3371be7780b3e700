#ifndef SHARDFEED_SERVER_STORAGE_HUB_MODEL_FILES_H_
#define SHARDFEED_SERVER_STORAGE_HUB_MODEL_FILES_H_

#include "server/storage/stores.h"

namespace shardfeed::server {

// As FetchModel, for "OWNER/MODEL" or that with "@REVISION". Once fetched the files come from the cache folder, so that
// a long run does not meet a later revision. If the Hub can't be reached, or HF_HUB_OFFLINE is set, they come from the
// cache of Hugging Face's own libraries.
std::optional<absl::StatusOr<ModelFiles>> FetchModelFiles(const std::string& name,
                                                          std::span<const absl::string_view> names, Network& network);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_HUB_MODEL_FILES_H_
