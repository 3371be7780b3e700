#include "server/storage/hub/model_files.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/small_file.h"
#include "common/status.h"
#include "server/base/cache_file.h"
#include "server/base/wire.h"
#include "server/storage/hub/hub_access.h"
#include "server/storage/remote/credentials.h"
#include "server/storage/remote/network.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLargestModelFile = 256 << 20;

struct Model {
  std::string repository;
  std::string revision;
};

absl::StatusOr<ModelFiles> Download(const Model& model, std::span<const absl::string_view> names, HttpClient& client) {
  const std::string offline = absl::AsciiStrToLower(Variable("HF_HUB_OFFLINE"));
  if (offline == "1" || offline == "true") {
    return FailedPrecondition("HF_HUB_OFFLINE is set, and no cache has the model; unset it, or name a folder");
  }
  SF_ASSIGN_OR_RETURN(const HubAccess access, HubAccess::Find({}));
  ModelFiles files;
  for (const absl::string_view name : names) {
    HttpRequest request{
        .url = access.endpoint.Below(absl::StrCat("/", model.repository, "/resolve/", model.revision, "/", name)),
        .body_limit = kLargestModelFile};
    if (!access.token.empty()) request.secret_headers["authorization"] = "Bearer " + access.token;
    const auto prepare = [&]() -> absl::StatusOr<HttpRequest> { return request; };
    const auto check = [](const HttpResponse& answer) {
      if ((answer.status == 200 && !answer.is_cut) || answer.status == 404) return absl::OkStatus();
      return NotFound("it is no file or folder here, and the Hub answers ", answer.status,
                      "; correct it, or for a private or gated model set HF_TOKEN");
    };
    SF_ASSIGN_OR_RETURN(HttpResponse answer,
                        client.Call({request.url.name(), std::chrono::seconds(5), prepare, check}));
    if (answer.status == 200) files[std::string(name)] = std::move(answer.body);
  }
  if (files.empty()) {
    return NotFound("it is no file or folder here, and the Hub has no such model with these files; correct it");
  }
  return files;
}

ModelFiles ReadSnapshot(const Model& model, std::span<const absl::string_view> names) {
  const std::filesystem::path folder = std::filesystem::path(FirstSet({Variable("HF_HUB_CACHE"), HubHome() / "hub"})) /
                                       ("models--" + absl::StrReplaceAll(model.repository, {{"/", "--"}}));
  const std::string commit(
      absl::StripAsciiWhitespace(ReadSmallFile(folder / "refs" / model.revision).value_or(model.revision)));
  ModelFiles files;
  for (const std::string& name : std::vector<std::string>(names.begin(), names.end())) {
    if (absl::StatusOr<std::string> bytes = ReadSmallFile(folder / "snapshots" / commit / name, kLargestModelFile);
        bytes.ok()) {
      files[name] = *std::move(bytes);
    }
  }
  return files;
}

bool IsModelName(absl::string_view text) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, absl::ByAnyChar("/@"));
  return std::ranges::all_of(words, IsHubName) && std::ranges::count(text, '/') <= 1 &&
         std::ranges::count(text, '@') <= 1;
}

}  // namespace

std::optional<absl::StatusOr<ModelFiles>> FetchModelFiles(const std::string& name,
                                                          std::span<const absl::string_view> names, Network& network) {
  if (!IsModelName(name)) return std::nullopt;
  CacheFolder& cache = network.notes;
  const std::pair<std::string, std::string> parts = absl::StrSplit(name, '@');
  const Model model{parts.first, parts.second.empty() ? "main" : parts.second};
  const std::string key =
      absl::StrCat("model 1\n", Variable("HF_ENDPOINT"), "\n", name, "\n", absl::StrJoin(names, " "));
  const std::filesystem::path path = cache.PathOf(key, "model");
  std::vector<std::string> stored;  // Names and contents in turn.
  ModelFiles files;
  if (FromWire(ReadCacheFile(path, key).value_or(""), stored)) {
    for (size_t i = 0; i + 1 < stored.size(); i += 2) files[stored[i]] = std::move(stored[i + 1]);
    return files;
  }
  absl::StatusOr<ModelFiles> fetched = Download(model, names, network.client);
  if (!fetched.ok()) {
    files = ReadSnapshot(model, names);
    return files.empty() ? fetched : files;
  }
  stored.clear();
  for (const auto& [own, bytes] : *fetched) stored.insert(stored.end(), {own, bytes});
  cache.Store(path, key, ToWire(stored));
  return fetched;
}

}  // namespace shardfeed::server
