#include "server/storage/gcs/gcs_store.h"

#include <functional>
#include <mutex>

#include "absl/strings/match.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/storage/gcs/access_tokens.h"
#include "server/storage/json.h"

namespace shardfeed::server {
namespace {

constexpr char kObjectFields[] = "name,size,generation,contentEncoding";
constexpr char kForBytes[] = "alt=media";

ObjectInfo InfoIn(const Json& object) {
  const std::optional<uint64_t> generation = object["generation"].Count();
  ObjectInfo info{object["size"].Count(), generation ? absl::StrCat(*generation) : ""};
  info.SetEncoding(object["contentEncoding"].Text());
  return info;
}

// An object's ETag is its generation here.
class GcsStore : public Store {
 public:
  explicit GcsStore(StoreClient& client) : Store(client), tokens_(client.settings()) {}

  std::unique_ptr<Call> Begin() override { return std::make_unique<GcsCall>(*this); }

  absl::StatusOr<std::string> Realm(const Url& /*url*/) override {
    return absl::StrCat(StableHash().AddText(Endpoint()).value());
  }

  absl::StatusOr<ListingPage> ListPage(const ListingRequest& listing, const std::string& token) override {
    const std::string prefix = listing.folder.path.substr(1);
    HttpRequest request{.url = listing.folder.WithPath("/"), .body_limit = kLargestListing};
    request.url.query = absl::StrCat(
        "fields=kind,nextPageToken,prefixes,items(", kObjectFields, ")&prefix=", PercentEncode(prefix + listing.start),
        listing.at_any_depth ? "" : "&delimiter=%2F", token.empty() ? "" : "&pageToken=", PercentEncode(token));
    SF_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send(listing.folder, request, CheckWhole));
    simdjson::dom::parser parser;
    const Json answer(parser, response.body);
    if (!answer.is_object()) return NotGcs(listing.folder);
    ListingPage page{{}, answer["nextPageToken"].Text()};
    const auto inside = [&](const Json& key) {
      return key.Text().starts_with(prefix) ? key.Text().substr(prefix.size()) : "";
    };
    for (const Json& object : answer["items"].Items()) {
      const std::string name = inside(object["name"]);
      if (!name.empty() && !name.ends_with('/')) page.files[name] = InfoIn(object);  // Or it only marks a folder.
    }
    for (const Json& folder : answer["prefixes"].Items()) {
      if (const std::string name = inside(folder); name.size() > 1) {
        page.folders.insert(name.substr(0, name.size() - 1));
      }
    }
    return page;
  }

  absl::StatusOr<ObjectInfo> Stat(const Url& url, const std::function<bool()>& is_wanted) override {
    HttpRequest request{.url = url, .body_limit = kLargestListing};
    request.url.query = absl::StrCat("fields=", kObjectFields);
    SF_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send(url, request, CheckWhole, is_wanted));
    simdjson::dom::parser parser;
    const ObjectInfo info = InfoIn(Json(parser, response.body));
    if (!info.size || info.etag.empty()) return NotGcs(url);
    return info;
  }

  // Unless gzip is accepted, an object that was stored so is expanded on the way, and its ranges are ignored.
  void Tie(HttpRequest& request, const ObjectInfo& info) const override {
    request.url.query = absl::StrCat(kForBytes, "&ifGenerationMatch=", info.etag);
    if (info.encoding == ObjectInfo::Encoding::kCompressed) request.headers["accept-encoding"] = "gzip";
  }

  ObjectInfo InfoOf(const HttpResponse& response) const override {
    return {Store::InfoOf(response).size, response.Header("x-goog-generation")};
  }

 private:
  class GcsCall : public Call {
   public:
    explicit GcsCall(GcsStore& store) : store_(store) {}

    absl::Status Authorize(HttpRequest& request) override {
      SF_ASSIGN_OR_RETURN(const Url root, ParseEndpoint(store_.Endpoint(), "remote.endpoint or STORAGE_EMULATOR_HOST"));
      const Url object = request.url;
      request.url = root.Below(absl::StrCat(object.query.starts_with(kForBytes) ? "/download" : "", "/storage/v1/b/",
                                            object.authority, "/o", object.path == "/" ? "" : "/",
                                            PercentEncode(object.path.substr(1))));
      request.url.query = object.query;
      std::lock_guard lock(store_.mutex_);
      SF_ASSIGN_OR_RETURN(grant_, store_.tokens_.Get(std::bind_front(FindGoogleToken, std::ref(store_.client_))));
      if (grant_.secret) request.secret_headers["authorization"] = "Bearer " + *grant_.secret;
      return absl::OkStatus();
    }

    bool Reconsider(const HttpRequest& /*request*/, const HttpResponse& refusal) override {
      if (refusal.status != 401 || std::exchange(has_reconsidered_, true)) return false;
      std::lock_guard lock(store_.mutex_);
      return store_.tokens_.Replace(grant_, std::bind_front(FindGoogleToken, std::ref(store_.client_)));
    }

    absl::Status Explain(const Url& subject, const HttpResponse& refusal) const override {
      const std::string way_out =
          !grant_.secret
              ? absl::StrCat(
                    "for this machine's service account ", kHowToUseInstance,
                    ", or else set GOOGLE_APPLICATION_CREDENTIALS or run `gcloud auth application-default login`")
          : refusal.status == 401
              ? "check that they are current"
              : "check that they are allowed storage.objects.get, and storage.objects.list for folders and globs";
      return Refusal(subject, refusal,
                     {GoogleErrorCode(refusal), "the object's name and the bucket's",
                      absl::StrCat(" with ", grant_.origin, "; ", way_out),
                      "the bucket's name and remote.endpoint, and that the bucket does not charge its readers"});
    }

   private:
    GcsStore& store_;
    GoogleGrant grant_;
    bool has_reconsidered_ = false;
  };

  std::string Endpoint() const {
    const std::string emulator = Variable("STORAGE_EMULATOR_HOST");
    return FirstSet({client_.settings().Get("endpoint").value_or(""),
                     emulator.empty() || IsUrl(emulator) ? emulator : "http://" + emulator,
                     "https://storage.googleapis.com"});
  }

  static absl::Status NotGcs(const Url& url) {
    return FailedPrecondition(Printable(url.name()),
                              ": the server's answer is not one of Cloud Storage's; check remote.endpoint");
  }

  std::mutex mutex_;
  Renewed<std::string> tokens_;
};

absl::Status CheckGcsKeys(const RemoteSettings& settings) {
  const bool has_token = settings.Has("bearer_token") || settings.Has("bearer_token_file");
  if (!settings.Has("credentials_file") || (!has_token && !settings.IsOn("anonymous"))) return absl::OkStatus();
  return InvalidArgument("it has a 'credentials_file', but is anonymous or has a bearer token; keep one");
}

}  // namespace

StoreKind GcsKind() {
  return {{"gs"},
          MakeStore<GcsStore>,
          {kEndpointKey,
           kAnonymousKey,
           kBearerTokenKey,
           kBearerTokenFileKey,
           {"credentials_file", StoreKey::Kind::kPath},
           kInstanceCredentialsKey,
           kInstanceEndpointKey},
          CheckGcsKeys};
}

}  // namespace shardfeed::server
