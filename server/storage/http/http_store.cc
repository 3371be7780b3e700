#include "server/storage/http/http_store.h"

#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "server/base/hash.h"
#include "server/storage/remote/credentials.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {
namespace {

class HttpStore : public Store {
 public:
  explicit HttpStore(StoreClient& client) : Store(client), settings_(client.settings()) {}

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
  absl::StatusOr<ListingPage> ListPage(const ListingRequest& request, const std::string& /*token*/) override {
    const Url& folder = request.folder;
    const absl::StatusOr<HttpResponse> page =
        client_.Send(folder, {.url = folder, .body_limit = kLargestListing}, CheckWhole);
    if (absl::IsNotFound(page.status())) return ListingPage();
    if (!page.ok()) {
      if (!absl::IsPermissionDenied(page.status())) return page.status();
      return absl::PermissionDeniedError(absl::StrCat(page.status().message(),
                                                      "; if the server lists no folders, name the ",
                                                      "files with a range such as {000..127}, or in 'files_from'"));
    }
    ListingPage contents;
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
    SF_ASSIGN_OR_RETURN(const std::string token, BearerToken(settings_));
    if (!token.empty()) request.secret_headers["authorization"] = "Bearer " + token;
    return absl::OkStatus();
  }

  const RemoteSettings& settings_;
  std::mutex mutex_;
  std::set<std::string> trusted_;
};

absl::Status CheckHttpKeys(const RemoteSettings& settings) {
  if (!settings.Has("bearer_token") || !settings.Has("bearer_token_file")) return absl::OkStatus();
  return InvalidArgument("it has both 'bearer_token' and 'bearer_token_file'; keep one");
}

}  // namespace

StoreKind HttpKind() {
  return {{"https", "http"}, MakeStore<HttpStore>, {kBearerTokenKey, kBearerTokenFileKey}, CheckHttpKeys};
}

}  // namespace shardfeed::server
