#include "server/view/catalog.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/cache_file.h"
#include "server/base/machine.h"
#include "server/view/mixture_versions.h"

namespace shardfeed::server {

namespace {

bool IsFraction(const DatasetConfig& config, const std::string& subset) {
  const auto found = config.subsets.find(subset);
  return found != config.subsets.end() && config.subsets.at(found->second.except.value_or(subset)).fraction;
}

absl::Status WithHiddenFiles(const DatasetConfig& config, const absl::Status& status) {
  const auto is_hidden = [&](const std::string& pattern) {
    return !absl::StrContains(pattern, "://") && IsInPrivateTmp(config.folder / pattern);
  };
  if (std::ranges::none_of(config.patterns.files, is_hidden)) return status;
  const absl::string_view cause = status.message().substr(0, status.message().rfind("; "));
  return {status.code(), absl::StrCat(cause, ", and systemd hides the host's /tmp and /var/tmp from this unit; ",
                                      "move the data, or set PrivateTmp=no in a drop-in")};
}

// For a dataset with a fraction: notes its fingerprint in the cache folder, and returns the one that was there.
std::optional<uint64_t> ExchangeFingerprint(const Dataset& dataset) {
  const DatasetConfig& config = dataset.config();
  if (std::ranges::none_of(config.subsets, [](const auto& each) { return each.second.fraction.has_value(); })) {
    return std::nullopt;
  }
  const std::string key = absl::StrCat("fraction 1\n", config.name, "\n", config.folder.string());
  const std::filesystem::path path = dataset.cache().PathOf(key, "manifest");
  uint64_t earlier = 0;
  const bool has_earlier = absl::SimpleAtoi(ReadCacheFile(path, key).value_or(""), &earlier);
  dataset.cache().Store(path, key, absl::StrCat(dataset.fingerprint()));
  return has_earlier ? earlier : dataset.fingerprint();
}

}  // namespace

absl::Status CheckAllowed(const Caller& caller, const std::string& name) {
  if (caller.MayRead(name)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("the token ", Quoted(caller.token), " does not allow dataset ",
                                                  Quoted(name), "; use another token, or have it added to this one"));
}

Catalog::Catalog(const std::vector<DatasetConfig>& configs, IndexStore& store, ThreadPool& threads,
                 const Encoders* encoders)
    : store_(store), threads_(threads), encoders_(encoders) {
  Apply(configs, Reopen::kAll);
}

Catalog::~Catalog() {
  std::vector<std::shared_ptr<Slot>> slots;
  std::unique_lock lock(mutex_);
  slots.swap(slots_);  // So no opening counts, or starts another.
  lock.unlock();
  for (Opener& opener : openers_) opener.thread.join();
}

void Catalog::Apply(const std::vector<DatasetConfig>& configs, Reopen reopen) {
  std::vector<std::shared_ptr<Slot>> slots;  // The old ones are freed after the lock is.
  std::lock_guard lock(mutex_);
  JoinOpeners();
  mixtures_.clear();
  for (const DatasetConfig& config : configs) {
    if (config.is_mixture()) {
      mixtures_[config.name] = config;
      continue;
    }
    std::shared_ptr<Slot>& slot = slots.emplace_back(SlotOf(config.name));
    if (slot == nullptr) slot = std::make_shared<Slot>(Slot{.versions = std::make_shared<Versions>(store_, threads_)});
    Listing& listing = slot->listing;
    const bool has_failed = listing.result && !listing.result->ok();
    if (slot->config != config) {
      slot->config = config;
      listing.name = config.name;
      if (has_failed) listing.result.reset();
      Open(slot);
    } else if (listing.is_opening) {
      slot->opens_again |= reopen == Reopen::kAll;
    } else if (reopen == Reopen::kAll || has_failed || !listing.reopening.ok()) {
      Open(slot);
    }
  }
  slots_.swap(slots);
  settled_.notify_all();
}

void Catalog::JoinOpeners() {
  openers_.remove_if([](Opener& opener) {
    if (opener.is_done) opener.thread.join();
    return opener.is_done;
  });
}

void Catalog::Maintain() {
  const auto now = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  JoinOpeners();
  const std::vector<std::shared_ptr<Slot>> slots = slots_;
  for (const std::shared_ptr<Slot>& slot : slots) {
    const std::optional<uint64_t> seconds = slot->config.rescan_seconds;
    if (seconds && !slot->listing.is_opening && now >= slot->settled_at + std::chrono::seconds(*seconds)) {
      Open(slot, true);
    }
  }
  lock.unlock();
  for (const std::shared_ptr<Slot>& slot : slots) slot->versions->Trim(now);
}

// An opening that is under way goes on, but no longer counts.
void Catalog::Open(const std::shared_ptr<Slot>& slot, bool is_rescan) {
  slot->listing.is_opening = true;
  slot->opens_again = false;
  slot->progress = std::make_shared<IndexProgress>();
  Opener& opener = openers_.emplace_back();
  opener.thread = std::thread([this, &opener, slot, config = slot->config, progress = slot->progress,
                               earlier = is_rescan ? slot->scan : nullptr] {
    const auto scan = config.rescan_seconds ? std::make_shared<Scan>() : nullptr;
    absl::StatusOr<std::shared_ptr<const Dataset>> opened =
        Dataset::Open(config, store_, threads_, *progress, {nullptr, scan.get(), earlier.get()});
    if (!opened.ok()) {
      opened = About(absl::StrCat("dataset ", Quoted(config.name)), WithHiddenFiles(config, opened.status()));
    }
    const bool has_news = !opened.ok() || *opened != nullptr;
    const std::optional<uint64_t> before = opened.ok() && has_news ? ExchangeFingerprint(**opened) : std::nullopt;
    std::unique_lock lock(mutex_);
    if (slot->progress == progress && SlotOf(config.name) == slot) {
      Listing& listing = slot->listing;
      if (!slot->first_fingerprint) slot->first_fingerprint = before;
      if (scan == nullptr || scan->taken != 0) slot->scan = scan;  // One that failed early has not seen all files.
      slot->settled_at = std::chrono::steady_clock::now();
      listing.is_opening = false;
      if (has_news) Settle(*slot, opened);
      if (has_news) slot->versions->NoteReload();
      listing.files_left_out = slot->scan == nullptr ? 0 : slot->scan->left_out;
      if (listing.result->ok()) {
        const std::vector<std::string> warnings = WarningsOn(*slot, ***listing.result, nullptr);
        if (std::exchange(listing.warnings, warnings) != warnings) listing.revision = ++revision_;
      }
      if (slot->opens_again) Open(slot);
    }
    if (IsSettled()) store_.helpers().StopIdle();
    settled_.notify_all();
    lock.unlock();
    opened = nullptr;
    lock.lock();
    opener.is_done = true;
  });
}

// With no `subset`, on all of them.
std::vector<std::string> Catalog::WarningsOn(const Slot& slot, const Dataset& dataset, const std::string* subset) {
  std::vector<std::string> warnings;
  if (slot.scan != nullptr && slot.scan->left_out > 0) {
    warnings.push_back(absl::StrCat("it leaves out ", CountOf(slot.scan->left_out, "file"), " for now, such as ",
                                    slot.scan->first_cause));
  }
  if (dataset.lines_left_out() > 0) {
    const Shard& file = *dataset.files_with_bad_lines()[0];
    const BadLines::Line& first = file.bad_lines()->first[0];
    warnings.push_back(absl::StrCat("it leaves out ", CountOf(dataset.lines_left_out(), "bad line"), ", such as ",
                                    Printable(file.name()), ":", first.number, ": ", first.cause,
                                    "; shardfeed-server check --deep lists them"));
  }
  for (const Field& field : dataset.fields()) {
    const auto ruled = std::ranges::find_if(field.columns, &Column::rule);
    if (ruled == field.columns.end() || ruled->rule->warning.empty()) continue;
    if (std::ranges::count(warnings, ruled->rule->warning) == 0) warnings.push_back(ruled->rule->warning);
  }
  for (const auto& [name, ignored] : dataset.config().subsets) {
    if ((subset != nullptr && name != *subset) || !IsFraction(dataset.config(), name) ||
        slot.first_fingerprint.value_or(dataset.fingerprint()) == dataset.fingerprint()) {
      continue;
    }
    warnings.push_back(absl::StrCat("its files have changed, so the fraction ", Quoted(name),
                                    " holds other samples than it did; for a split that stays put, use 'share'"));
  }
  return warnings;
}

// Leaves in `opened` whichever version is not served.
void Catalog::Settle(Slot& slot, absl::StatusOr<std::shared_ptr<const Dataset>>& opened) {
  Listing& listing = slot.listing;
  if (!listing.result || !listing.result->ok()) {
    if (!listing.result || listing.result->status() != opened.status()) listing.revision = ++revision_;
    listing.result = opened;
  } else {
    if (std::exchange(listing.reopening, opened.status()) != opened.status()) listing.revision = ++revision_;
    // If nothing has changed, new streams go on sharing orders and their memory with the live ones.
    if (!opened.ok() ||
        (slot.config == slot.served_config && (*opened)->files_version() == (**listing.result)->files_version())) {
      return;
    }
    std::swap(*listing.result, opened);
    listing.revision = ++revision_;
  }
  if (listing.result->ok()) slot.versions->SetNewest(slot.config, **listing.result);
  slot.served_config = slot.config;
}

std::shared_ptr<Catalog::Slot> Catalog::SlotOf(const std::string& name) const {
  const auto found =
      std::find_if(slots_.begin(), slots_.end(), [&](const auto& slot) { return slot->config.name == name; });
  return found == slots_.end() ? nullptr : *found;
}

absl::StatusOr<std::shared_ptr<const Dataset>> Catalog::Find(const std::string& name,
                                                             absl::FunctionRef<bool()> cancelled,
                                                             const Caller& caller) const {
  SF_RETURN_IF_ERROR(CheckAllowed(caller, name));
  std::unique_lock lock(mutex_);
  std::shared_ptr<Slot> slot;
  const auto is_known = [&] { return (slot = SlotOf(name)) == nullptr || slot->listing.result.has_value(); };
  while (!settled_.wait_for(lock, std::chrono::milliseconds(100), is_known)) {
    lock.unlock();
    if (cancelled()) return absl::CancelledError("cancelled while the dataset was being indexed");
    lock.lock();
  }
  if (slot != nullptr) return *slot->listing.result;
  if (mixtures_.contains(name)) {
    return InvalidArgument("dataset ", Quoted(name), " is a mixture itself; mix its sources in its place");
  }
  std::vector<std::string> names;
  for (const auto& [other, config] : mixtures_) {
    if (caller.MayRead(other)) names.push_back(other);
  }
  for (const auto& other : slots_) {
    if (caller.MayRead(other->config.name)) names.push_back(other->config.name);
  }
  return NotFound("there is no dataset ", Quoted(name), "; ",
                  names.empty() ? "add it to the daemon's configuration" : "choose from " + QuotedList(names));
}

absl::StatusOr<Selection> Catalog::Select(const std::string& name, const View& view, const Batching& batching,
                                          const Caller& caller, absl::FunctionRef<bool(const std::string&)> cancelled,
                                          VersionQuery* query) const {
  std::optional<DatasetConfig> declared;
  if (std::lock_guard lock(mutex_); view.mixture.sources.empty() && mixtures_.contains(name)) {
    declared = mixtures_.at(name);
  }
  if (declared) SF_RETURN_IF_ERROR(CheckAllowed(caller, name));
  return Selection::Resolve(
      name, view, batching, declared,
      [&](Selection::Datasets& datasets) {
        for (auto& source : datasets) {
          SF_ASSIGN_OR_RETURN(source.second, Find(
                                                 source.first, [&] { return cancelled(source.first); }, caller));
        }
        if (query == nullptr) return absl::OkStatus();
        return ChooseVersions(datasets, declared || !view.mixture.sources.empty(), *query, cancelled);
      },
      encoders_);
}

// `datasets` come with their newest versions.
absl::Status Catalog::ChooseVersions(Selection::Datasets& datasets, bool is_mixture, VersionQuery& query,
                                     absl::FunctionRef<bool(const std::string&)> cancelled) const {
  std::vector<std::shared_ptr<Versions>> sources;
  std::vector<uint64_t> wanted;
  for (const auto& [name, newest] : datasets) {
    std::lock_guard lock(mutex_);
    const std::shared_ptr<Slot> slot = SlotOf(name);
    if (slot == nullptr || !slot->listing.result || !slot->listing.result->ok()) {
      return NotFound("dataset ", Quoted(name), " has just been removed; add it to the daemon's configuration");
    }
    sources.push_back(slot->versions);
    wanted.push_back(newest->fingerprint());
  }
  bool was_cancelled = false;
  const auto gives_up = [&] { return was_cancelled = was_cancelled || cancelled(datasets.begin()->first); };
  if (!query.versions.empty()) {
    wanted = query.versions;
  } else if (query.fingerprint && is_mixture) {
    wanted = FindMixtureVersions(store_.cache(), *query.fingerprint, wanted, sources, gives_up)
                 .value_or(std::vector<uint64_t>());
  } else if (query.fingerprint) {
    wanted = {*query.fingerprint};
  }

  Selection::Datasets found;
  for (const auto& [name, newest] : datasets) {
    const size_t s = found.size();
    if (wanted.size() == sources.size()) found[name] = sources[s]->Find(wanted[s], gives_up);
    if (found[name] != nullptr) continue;
    if (was_cancelled) return absl::CancelledError("cancelled while a version was being looked for");
    query.is_gone = true;
    for (const auto& source : datasets) {
      if (source.second->has_meant_fields()) {
        query.way_out = ", or if it is from an earlier release set conventions = false for the dataset";
      }
      for (const auto& [revision, ignored] : source.second->revisions()) {
        query.way_out = absl::StrCat(", or in place of ", Printable(revision),
                                     " name the commit that the run began with, as @REVISION");
      }
    }
    if (query.versions.empty()) return absl::OkStatus();
    return FailedPrecondition(
        "dataset ", Quoted(name), ": it has other data here than the run began with, since a file has ",
        "changed or is missing; restore that, or start again from a state with --on-change next-epoch", query.way_out);
  }
  datasets = std::move(found);
  return absl::OkStatus();
}

std::vector<std::string> Catalog::NoteUse(const Selection& selection, const std::string& subset) const {
  if (selection.is_mixture()) RecordMixtureVersions(store_.cache(), selection.Versions());
  std::vector<std::string> warnings;
  std::lock_guard lock(mutex_);
  for (const Selection::Source& source : selection.sources) {
    for (const ViewField& field : source.view->fields()) {
      if (field.encoder != nullptr && !field.encoder->warning().empty()) warnings.push_back(field.encoder->warning());
    }
    const std::shared_ptr<Slot> slot = SlotOf(source.name);
    if (slot == nullptr || !slot->listing.result || !slot->listing.result->ok()) continue;
    const Dataset& dataset = source.view->dataset();
    std::vector<std::string> own = WarningsOn(*slot, dataset, &subset);
    if (const Dataset& newest = ***slot->listing.result; newest.fingerprint() != dataset.fingerprint()) {
      own.push_back(absl::StrCat("the run keeps its version, of ", CountOf(dataset.file_count(), "file"),
                                 ", though the daemon's has ", FormatCount(newest.file_count()), "; for new files, ",
                                 selection.is_mixture() ? "" : "set --new-files next-epoch, or ",
                                 "start another --job"));
    }
    for (const std::string& text : own) warnings.push_back(absl::StrCat("dataset ", Quoted(source.name), ": ", text));
  }
  return warnings;
}

std::vector<std::string> Catalog::MixtureNames() const {
  std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, config] : mixtures_) names.push_back(name);
  return names;
}

std::vector<Catalog::Listing> Catalog::List() const {
  std::lock_guard lock(mutex_);
  std::vector<Listing> listings;
  for (const auto& slot : slots_) {
    Listing& listing = listings.emplace_back(slot->listing);
    listing.files = slot->progress->files;
    listing.files_done = slot->progress->files_done;
    listing.names_listed = *slot->progress->listed;
    listing.progress = slot->progress->ToString();
  }
  return listings;
}

bool Catalog::IsSettled() const {
  return std::none_of(slots_.begin(), slots_.end(), [](const auto& slot) { return slot->listing.is_opening; });
}

bool Catalog::WaitUntilSettled(std::chrono::milliseconds timeout) const {
  std::unique_lock lock(mutex_);
  return settled_.wait_for(lock, timeout, [this] { return IsSettled(); });
}

}  // namespace shardfeed::server
