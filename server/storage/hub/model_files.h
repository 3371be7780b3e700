// Models on the Hugging Face Hub. It honours HF_ENDPOINT, HF_TOKEN, HF_HOME, HF_HUB_CACHE and HF_HUB_OFFLINE.
#ifndef SHARDFEED_SERVER_STORAGE_HUB_MODEL_FILES_H_
#define SHARDFEED_SERVER_STORAGE_HUB_MODEL_FILES_H_

#include <map>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/base/cache_folder.h"
#include "server/storage/remote/http_client.h"

namespace shardfeed::server {

// Whether it has the form of "OWNER/MODEL", or of that with "@REVISION".
bool IsModelName(absl::string_view text);

// Those of a model's small files that it has, by name. Once fetched they come from `cache`, so that a long run does not
// meet a later revision. If the Hub can't be reached they come from the cache of Hugging Face's own libraries.
absl::StatusOr<std::map<std::string, std::string>> FetchModelFiles(const std::string& name,
                                                                   std::span<const absl::string_view> names,
                                                                   HttpClient& client, CacheFolder& cache);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_HUB_MODEL_FILES_H_
