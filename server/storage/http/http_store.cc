#include "server/storage/http/http_store.h"

#include <algorithm>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {
namespace {

class HttpStore : public Store {
 public:
  explicit HttpStore(const RemoteSettings& settings) : settings_(settings) {}

  std::unique_ptr<Call> Begin() override { return std::make_unique<HttpStoreCall>(*this); }

  void Trust(const Url& url) override {
    std::lock_guard lock(mutex_);
    trusted_.insert(url.origin());
  }

  absl::StatusOr<std::string> Realm(const Url& url) override {
    // A URL that is signed anew is still the same file.
    StableHash hash;
    for (const absl::string_view parameter : absl::StrSplit(url.query, '&', absl::SkipEmpty())) {
      if (!absl::StartsWithIgnoreCase(parameter, "x-amz-") && !absl::StartsWithIgnoreCase(parameter, "x-goog-")) {
        hash.AddText(parameter);
      }
    }
    for (const auto& [name, value] : settings_.headers) hash.AddText(name).AddText(value);
    return absl::StrCat(hash.value());
  }

  // The links of a folder's index page that lead directly into it.
  absl::StatusOr<FolderContents> List(StoreClient& client, const Url& folder, absl::string_view /*start*/,
                                      bool /*at_any_depth*/) override {
    const absl::StatusOr<HttpResponse> page =
        client.Send(folder, {.url = folder, .body_limit = kLargestListing}, CheckWhole);
    if (absl::IsNotFound(page.status())) return FolderContents();
    if (!page.ok()) {
      if (!absl::IsPermissionDenied(page.status())) return page.status();
      return absl::PermissionDeniedError(absl::StrCat(page.status().message(),
                                                      "; if the server lists no folders, name the ",
                                                      "files with a range such as {000..127}, or in 'files_from'"));
    }
    FolderContents contents;
    const std::string html = absl::StrReplaceAll(page->body, {{"HREF=", "href="}});
    for (const absl::string_view rest : absl::StrSplit(html, "href=")) {
      if (rest.empty() || (rest[0] != '"' && rest[0] != '\'')) continue;
      const std::string link = absl::StrReplaceAll(rest.substr(1, rest.find(rest[0], 1) - 1),
                                                   {{"&amp;", "&"}, {"&#39;", "'"}, {"&#x27;", "'"}, {"&#43;", "+"}});
      const absl::StatusOr<Url> url = ResolveLink(folder, link);
      if (!url.ok() || !url->query.empty() || !url->name().starts_with(folder.name())) continue;
      const std::string name = url->path.substr(folder.path.size());
      const size_t slash = name.find('/');
      if (!name.empty() && slash == std::string::npos) contents.files[name];
      if (name.size() > 1 && slash == name.size() - 1) contents.folders.insert(name.substr(0, slash));
    }
    return contents;
  }

 private:
  class HttpStoreCall : public Call {
   public:
    explicit HttpStoreCall(HttpStore& store) : store_(store) {}

    absl::Status Authorize(HttpRequest& request) override { return store_.AddSecrets(request); }

    absl::Status Explain(const Url& subject, const HttpResponse& refusal) const override {
      return Refusal(
          subject, refusal,
          {.if_missing = "the URL",
           .if_denied = subject.query.empty() ? "; check remote.bearer_token or remote.headers, and who may read it"
                                              : "; check that the URL's signature has not expired, and who may read it",
           .otherwise = "the URL"});
    }

   private:
    HttpStore& store_;
  };

  absl::Status AddSecrets(HttpRequest& request) {
    if (std::lock_guard lock(mutex_); !trusted_.contains(request.url.origin())) return absl::OkStatus();
    for (const auto& [name, value] : settings_.headers) request.secret_headers[absl::AsciiStrToLower(name)] = value;
    if (!settings_.bearer_token && !settings_.bearer_token_file) return absl::OkStatus();
    absl::StatusOr<std::string> token =
        settings_.bearer_token ? *settings_.bearer_token : ReadSmallFile(*settings_.bearer_token_file);
    if (!token.ok()) return FailedPrecondition(token.status().message(), "; correct remote.bearer_token_file");
    absl::StripAsciiWhitespace(&*token);
    if (token->empty() || !std::all_of(token->begin(), token->end(), absl::ascii_isgraph)) {
      return InvalidArgument("the bearer token is empty, or is not one word of ASCII; give the token alone, in UTF-8");
    }
    request.secret_headers["authorization"] = "Bearer " + *token;
    return absl::OkStatus();
  }

  const RemoteSettings& settings_;
  std::mutex mutex_;
  std::set<std::string> trusted_;
};

}  // namespace

std::unique_ptr<Store> MakeHttpStore(const RemoteSettings& settings, HttpClient& /*client*/) {
  return std::make_unique<HttpStore>(settings);
}

}  // namespace shardfeed::server
