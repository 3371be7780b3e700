#include "server/storage/hub/model_files.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/cache_file.h"
#include "server/base/wire.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

using ModelFiles = std::map<std::string, std::string>;

constexpr uint64_t kLargestModelFile = 256 << 20;

struct Model {
  std::string repository;
  std::string revision;
};

std::string VariableOr(const char* name, const std::string& otherwise) {
  const std::string value = Variable(name);
  return value.empty() ? otherwise : value;
}

std::filesystem::path HubHome() {
  return VariableOr("HF_HOME", VariableOr("XDG_CACHE_HOME", ExpandHome("~/.cache")) + "/huggingface");
}

absl::StatusOr<ModelFiles> Download(const Model& model, std::span<const absl::string_view> names, HttpClient& client) {
  const std::string offline = absl::AsciiStrToLower(Variable("HF_HUB_OFFLINE"));
  if (offline == "1" || offline == "true") {
    return FailedPrecondition("HF_HUB_OFFLINE is set, and no cache has the model; unset it, or name a folder");
  }
  const std::string endpoint(absl::StripSuffix(VariableOr("HF_ENDPOINT", "https://huggingface.co"), "/"));
  const std::string token(
      absl::StripAsciiWhitespace(VariableOr("HF_TOKEN", ReadSmallFile(HubHome() / "token").value_or(""))));
  ModelFiles files;
  for (const absl::string_view name : names) {
    HttpRequest request{.body_limit = kLargestModelFile};
    SF_ASSIGN_OR_RETURN(
        request.url, ParseUrl(absl::StrCat(endpoint, "/", model.repository, "/resolve/", model.revision, "/", name)));
    if (!token.empty() && std::ranges::all_of(token, absl::ascii_isgraph)) {
      request.secret_headers["authorization"] = "Bearer " + token;
    }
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
  const std::filesystem::path folder = std::filesystem::path(VariableOr("HF_HUB_CACHE", HubHome() / "hub")) /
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

}  // namespace

bool IsModelName(absl::string_view text) {
  const auto is_word = [](absl::string_view word) {
    return !word.empty() && absl::ascii_isalnum(word[0]) && std::ranges::all_of(word, [](char letter) {
      return absl::ascii_isalnum(letter) || absl::StrContains("-_.", letter);
    });
  };
  const std::vector<absl::string_view> words = absl::StrSplit(text, absl::ByAnyChar("/@"));
  return std::ranges::all_of(words, is_word) && std::ranges::count(text, '/') <= 1 &&
         std::ranges::count(text, '@') <= 1;
}

absl::StatusOr<ModelFiles> FetchModelFiles(const std::string& name, std::span<const absl::string_view> names,
                                           HttpClient& client, CacheFolder& cache) {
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
  absl::StatusOr<ModelFiles> fetched = Download(model, names, client);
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
