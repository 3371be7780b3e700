#include "server/storage/remote/lister.h"

#include "common/status.h"
#include "common/text.h"
#include "server/base/cache_file.h"
#include "server/base/log.h"
#include "server/base/wire.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {
namespace {

// An older page would leave out too many of the files that have come since.
constexpr absl::Duration kOldestPage = absl::Hours(1);

struct KeptPage {
  int64_t listed_at = 0;
  std::vector<std::string> files;  // Names and their ObjectInfos in turn.
  std::vector<std::string> folders;
  std::string next;

  auto Fields() { return std::tie(listed_at, files, folders, next); }

  static KeptPage Of(const ListingPage& page) {
    KeptPage kept{absl::GetCurrentTimeNanos(), {}, {page.folders.begin(), page.folders.end()}, page.next};
    for (const auto& [name, info] : page.files) kept.files.insert(kept.files.end(), {name, info ? info->Save() : ""});
    return kept;
  }

  ListingPage ToPage() const {
    ListingPage page{{{}, {folders.begin(), folders.end()}}, next};
    for (size_t i = 0; i + 1 < files.size(); i += 2) page.files[files[i]] = ObjectInfo::Load(files[i + 1]);
    return page;
  }
};

}  // namespace

absl::StatusOr<FolderContents> Lister::List(const ListingRequest& request) {
  bool has_resumed = false;
  absl::StatusOr<FolderContents> contents = ListPages(request, true, has_resumed);
  // The token for the next page may have expired.
  return has_resumed && StoreClient::IsRefusal(contents.status()) ? ListPages(request, false, has_resumed) : contents;
}

absl::StatusOr<FolderContents> Lister::ListPages(const ListingRequest& request, bool may_resume, bool& has_resumed) {
  Store& store = client_.StoreOf(request.folder);
  Network& network = client_.network();
  SF_ASSIGN_OR_RETURN(const std::string realm, store.Realm(request.folder));
  SF_ASSIGN_OR_RETURN(const std::string revision, store.RevisionOf(request.folder));
  const auto is_current = [&](absl::Time listed) {
    return store.is_immutable() || (listed < network.started && absl::Now() - listed < kOldestPage);
  };
  FolderContents all;
  std::set<std::string> tokens;
  for (std::string token;;) {
    const std::string name = absl::StrCat(realm, "\n", request.folder.name(), "\n", request.start, "\n",
                                          request.at_any_depth, "\n", tokens.size());
    const std::string key = absl::StrCat("page 1\n", name, "\n", revision, "\n", token);
    const std::filesystem::path path = network.notes.PathOf(name, "page");
    if (std::lock_guard lock(mutex_); !store.is_immutable()) kept_.insert(path);
    ListingPage page;
    if (KeptPage kept; may_resume && FromWire(ReadCacheFile(path, key).value_or(""), kept) &&
                       is_current(absl::FromUnixNanos(kept.listed_at))) {
      page = kept.ToPage();
      has_resumed = true;
      if (!store.is_immutable() && !has_told_of_resuming_.exchange(true)) {
        LogInfo(Printable(request.folder.name()) +
                ": its listing goes on from before the restart; a reload lists it anew");
      }
    } else {
      SF_ASSIGN_OR_RETURN(page, store.ListPage(request, token));
      network.notes.Store(path, key, ToWire(KeptPage::Of(page)));
    }
    *names_ += page.files.size() + page.folders.size();
    all.files.merge(page.files);
    all.folders.merge(page.folders);
    token = page.next;
    if (token.empty()) return all;
    if (!tokens.insert(token).second) {
      return FailedPrecondition(Printable(request.folder.name()),
                                ": the pages of its listing go round in a circle; check ",
                                "remote.endpoint, or name the files in 'files_from'");
    }
  }
}

void Lister::Finish() {
  std::lock_guard lock(mutex_);
  std::error_code ignored;
  for (const std::filesystem::path& path : std::exchange(kept_, {})) std::filesystem::remove(path, ignored);
}

}  // namespace shardfeed::server
