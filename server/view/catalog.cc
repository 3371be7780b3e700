#include "server/view/catalog.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

namespace {

absl::Status CheckAllowed(const Caller& caller, const std::string& name) {
  if (caller.MayRead(name)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("the token ", Quoted(caller.token), " does not allow dataset ",
                                                  Quoted(name), "; use another token, or have it added to this one"));
}

}  // namespace

Catalog::Catalog(const std::vector<DatasetConfig>& configs, IndexStore& store, ThreadPool& threads)
    : store_(store), threads_(threads) {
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
  openers_.remove_if([](Opener& opener) {
    if (opener.is_done) opener.thread.join();
    return opener.is_done;
  });
  mixtures_.clear();
  for (const DatasetConfig& config : configs) {
    if (config.is_mixture()) {
      mixtures_[config.name] = config;
      continue;
    }
    std::shared_ptr<Slot>& slot = slots.emplace_back(SlotOf(config.name));
    if (slot == nullptr) slot = std::make_shared<Slot>();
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

// An opening that is under way goes on, but no longer counts.
void Catalog::Open(const std::shared_ptr<Slot>& slot) {
  slot->listing.is_opening = true;
  slot->opens_again = false;
  slot->progress = std::make_shared<IndexProgress>();
  Opener& opener = openers_.emplace_back();
  opener.thread = std::thread([this, &opener, slot, config = slot->config, progress = slot->progress] {
    absl::StatusOr<std::shared_ptr<const Dataset>> opened = Dataset::Open(config, store_, threads_, *progress);
    if (!opened.ok()) opened = About(absl::StrCat("dataset ", Quoted(config.name)), opened.status());
    std::unique_lock lock(mutex_);
    if (slot->progress == progress && SlotOf(config.name) == slot) {
      Settle(*slot, opened);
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

// Leaves in `opened` whichever version is not served.
void Catalog::Settle(Slot& slot, absl::StatusOr<std::shared_ptr<const Dataset>>& opened) {
  Listing& listing = slot.listing;
  listing.is_opening = false;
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
                                          const Caller& caller,
                                          absl::FunctionRef<bool(const std::string&)> cancelled) const {
  std::optional<DatasetConfig> declared;
  if (std::lock_guard lock(mutex_); view.mixture.sources.empty() && mixtures_.contains(name)) {
    declared = mixtures_.at(name);
  }
  if (declared) SF_RETURN_IF_ERROR(CheckAllowed(caller, name));
  return Selection::Resolve(name, view, batching, declared, [&](const std::string& source) {
    return Find(
        source, [&] { return cancelled(source); }, caller);
  });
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
