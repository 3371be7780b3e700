#include "server/storage/hub/hub_store.h"

#include <algorithm>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/storage/hub/hub_access.h"
#include "server/storage/hub/model_files.h"
#include "server/storage/hub/splits.h"
#include "server/storage/json.h"
#include "server/storage/remote/credentials.h"

namespace shardfeed::server {
namespace {

// The parts of hf://datasets/OWNER/NAME[@REVISION]/PATH.
struct HubPlace {
  std::string repository;
  std::string revision = "main";
  std::string path;  // With no slash before it.

  static absl::StatusOr<HubPlace> Of(const Url& url) {
    std::vector<std::string> parts = absl::StrSplit(url.path.substr(1), '/');
    parts.resize(std::max<size_t>(parts.size(), 2));
    const std::pair<std::string, std::string> name = absl::StrSplit(parts[1], absl::MaxSplits('@', 1));
    const auto is_dots = [](const std::string& part) { return part == "." || part == ".."; };
    if (url.authority != "datasets" || !IsHubName(parts[0]) || !IsHubName(name.first) || parts[1].ends_with('@') ||
        std::ranges::any_of(parts, is_dots)) {
      return InvalidArgument(Printable(url.name()),
                             ": it is no dataset's address; write hf://datasets/OWNER/NAME[@REVISION]/PATH");
    }
    HubPlace place{absl::StrCat(parts[0], "/", name.first)};
    if (!name.second.empty()) {
      place.revision = name.second == "~parquet" ? "refs/convert/parquet" : PercentDecode(name.second);
    }
    // Only the Hub's own revisions may have slashes that are not encoded.
    const bool is_special = name.second == "refs" && parts.size() >= 4 && (parts[2] == "convert" || parts[2] == "pr");
    if (is_special) absl::StrAppend(&place.revision, "/", parts[2], "/", parts[3]);
    place.path = absl::StrJoin(parts.begin() + (is_special ? 4 : 2), parts.end(), "/");
    return place;
  }

  std::string RevisionName() const { return absl::StrCat("hf://datasets/", repository, "@", revision); }
};

bool IsCommit(absl::string_view text) { return text.size() == 40 && std::ranges::all_of(text, absl::ascii_isxdigit); }

// The query in `<https://HOST/PATH?QUERY>; rel="next"`. The host is not taken, since a mirror may pass on the Hub's.
std::string QueryOfNextPage(const std::string& links) {
  for (const absl::string_view link : absl::StrSplit(links, '<')) {
    const size_t end = link.find('>');
    if (end == absl::string_view::npos || !absl::StrContains(link.substr(end), "next")) continue;
    if (const absl::StatusOr<Url> url = ResolveLink({.scheme = "https", .authority = "hub"}, link.substr(0, end));
        url.ok()) {
      return url->query;
    }
  }
  return "";
}

// An object's ETag is its Git id here, so the cache keeps a file that another commit leaves as it was.
class HubStore : public Store {
 public:
  explicit HubStore(StoreClient& client) : Store(client), commits_(client.settings().revisions) {}

  std::unique_ptr<Call> Begin() override { return std::make_unique<HubCall>(*this); }

  // Anybody can publish there.
  bool MayLeadTo(const Url& from, const Url& to) const override {
    return HubPlace::Of(from).value_or(HubPlace()).repository == HubPlace::Of(to).value_or(HubPlace()).repository;
  }

  absl::StatusOr<std::string> Realm(const Url& url) override {
    const absl::StatusOr<HubAccess> access = HubAccess::Find(client_.settings());
    if (!access.ok()) return About(Printable(url.name()), access.status());
    return absl::StrCat(StableHash().AddText(access->endpoint.name()).value());
  }

  absl::StatusOr<ListingPage> ListPage(const ListingRequest& listing, const std::string& token) override {
    SF_ASSIGN_OR_RETURN(const HubPlace place, HubPlace::Of(listing.folder));
    SF_ASSIGN_OR_RETURN(const std::string commit, RevisionOf(listing.folder));
    const std::string inner =
        place.path.empty() ? "" : "/" + PercentEncode(place.path.substr(0, place.path.size() - 1));
    const absl::StatusOr<HttpResponse> response = AskApi(
        listing.folder, absl::StrCat(place.repository, "/tree/", commit, inner),
        token.empty() ? absl::StrCat("expand=false&recursive=", listing.at_any_depth ? "true" : "false") : token);
    if (response.status().GetPayload(kNoEntryMark)) return ListingPage();
    SF_RETURN_IF_ERROR(response.status());
    simdjson::dom::parser parser;
    const Json answer(parser, response->body);
    if (!answer.is_list()) return NotHub(listing.folder);
    ListingPage page{{}, QueryOfNextPage(response->Header("link"))};
    for (const Json& entry : answer.Items()) {
      const std::string path = entry["path"].Text();
      const ObjectInfo info{.size = entry["size"].Count(),
                            .etag = entry["oid"].Text(),
                            .encoding = ObjectInfo::Encoding::kPlain,
                            .is_redirected = true};
      if (!path.starts_with(place.path) || path == place.path) continue;
      if (entry["type"].Text() == "directory") {
        if (!listing.at_any_depth) page.folders.insert(path.substr(place.path.size()));
        continue;
      }
      if (!info.size || info.etag.empty()) return NotHub(listing.folder);
      page.files[path.substr(place.path.size())] = info;
    }
    return page;
  }

  absl::StatusOr<std::vector<RemoteEntry>> FindDataset(const Url& url, const FolderRule& rule) override {
    const absl::StatusOr<HubPlace> place = HubPlace::Of(url);
    if (place.ok() && place->path.empty()) {
      return FindSplit(client_, url.WithPath(url.path + (url.path.ends_with('/') ? "" : "/")), rule);
    }
    if (!client_.settings().Has("config") && !client_.settings().Has("split")) return std::vector<RemoteEntry>();
    return InvalidArgument(Printable(url.name()),
                           ": it names files, so remote.config and remote.split would have no effect; name the dataset "
                           "alone, or remove them");
  }

  // From its folder's listing, which spends none of the few requests that files may be resolved in.
  absl::StatusOr<ObjectInfo> Stat(const Url& url, const std::function<bool()>& /*is_wanted*/) override {
    const size_t name = url.path.rfind('/') + 1;
    const Url folder = url.WithPath(url.path.substr(0, name));
    std::lock_guard lock(listed_mutex_);
    if (folder.name() != listed_name_) {
      SF_RETURN_IF_ERROR(HubPlace::Of(url).status());
      SF_ASSIGN_OR_RETURN(listed_, client_.lister().List({folder}));
      listed_name_ = folder.name();
    }
    if (const auto found = listed_.files.find(url.path.substr(name)); found != listed_.files.end() && found->second) {
      return *found->second;
    }
    return StoreClient::AsRefusal(
        NotFound(Printable(url.name()), ": it does not exist; check the path and the revision"));
  }

  void Tie(HttpRequest& /*request*/, const ObjectInfo& /*info*/) const override {}
  bool is_immutable() const override { return true; }

  absl::StatusOr<std::string> RevisionOf(const Url& url) override {
    SF_ASSIGN_OR_RETURN(const HubPlace place, HubPlace::Of(url));
    std::lock_guard lock(commits_mutex_);
    if (const auto known = commits_.find(place.RevisionName()); known != commits_.end()) return known->second;
    std::string commit = place.revision;
    if (!IsCommit(commit)) {
      SF_ASSIGN_OR_RETURN(
          const HttpResponse response,
          AskApi(url, absl::StrCat(place.repository, "/revision/", PercentEncode(place.revision)), "expand=sha"));
      simdjson::dom::parser parser;
      commit = Json(parser, response.body)["sha"].Text();
    }
    if (!IsCommit(commit)) return NotHub(url);
    return commits_[place.RevisionName()] = commit;
  }

  Revisions revisions() const override {
    std::lock_guard lock(commits_mutex_);
    return commits_;
  }

 private:
  static constexpr char kNoEntryMark[] = "shardfeed/no-entry";

  class HubCall : public Call {
   public:
    explicit HubCall(HubStore& store) : store_(store) {}

    absl::Status Authorize(HttpRequest& request) override {
      SF_ASSIGN_OR_RETURN(access_, HubAccess::Find(store_.client_.settings()));
      Url own = request.url;
      if (!own.authority.empty()) {
        SF_ASSIGN_OR_RETURN(const HubPlace place, HubPlace::Of(own));
        SF_ASSIGN_OR_RETURN(const std::string commit, store_.RevisionOf(own));
        own.sent_path =
            absl::StrCat("/datasets/", place.repository, "/resolve/", commit, "/", PercentEncode(place.path, "/"));
      }
      request.url = access_.endpoint.Below(own.sent_path);
      request.url.query = own.query;
      if (!access_.token.empty()) request.secret_headers["authorization"] = "Bearer " + access_.token;
      return absl::OkStatus();
    }

    absl::Status Explain(const Url& subject, const HttpResponse& refusal) const override {
      const std::string code = ShortWordOrNothing(refusal.Header("x-error-code"));
      const std::string get_token = access_.token.empty() ? "set HF_TOKEN or run `hf auth login`"
                                                          : "check that the token is current and may read it";
      const std::string page =
          access_.endpoint.Below("/datasets/" + HubPlace::Of(subject).value_or(HubPlace()).repository).name();
      const std::string way_out = code == "GatedRepo"
                                      ? absl::StrCat("it is gated, so accept its terms at ", page, ", and ", get_token)
                                      : absl::StrCat("check its name, and if it is private ", get_token);
      absl::Status status = Refusal(subject, refusal,
                                    {code,
                                     code == "RevisionNotFound" ? "the revision"
                                     : code == "EntryNotFound"  ? "the path"
                                                                : "its name, and that the token may read it",
                                     absl::StrCat(" with ", access_.origin, "; ", way_out), "the URL and HF_ENDPOINT"});
      if (code == "EntryNotFound") status.SetPayload(kNoEntryMark, absl::Cord());
      return status;
    }

   private:
    HubStore& store_;
    HubAccess access_;
  };

  // No user's URL has an empty authority.
  absl::StatusOr<HttpResponse> AskApi(const Url& subject, const std::string& path, const std::string& query) {
    const Url url{.scheme = subject.scheme, .sent_path = "/api/datasets/" + path, .query = query};
    return client_.Send(subject, {.url = url, .body_limit = kLargestListing}, CheckWhole);
  }

  static absl::Status NotHub(const Url& url) {
    return FailedPrecondition(Printable(url.name()),
                              ": the server's answer is not one of the Hub's; check HF_ENDPOINT and remote.endpoint");
  }

  mutable std::mutex commits_mutex_;
  Revisions commits_;
  std::mutex listed_mutex_;
  std::string listed_name_;
  FolderContents listed_;
};

}  // namespace

StoreKind HubKind() {
  return {.schemes = {"hf"},
          .make = MakeStore<HubStore>,
          .keys = {kEndpointKey, kAnonymousKey, kBearerTokenKey, kBearerTokenFileKey, {"config"}, {"split"}},
          .fetch_model = FetchModelFiles};
}

}  // namespace shardfeed::server
