#include "server/catalog/catalog.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

Catalog::Catalog(const std::vector<DatasetConfig>& configs, IndexStore& store, ThreadPool& threads)
    : store_(store), opening_(configs.size()) {
  for (const DatasetConfig& config : configs) {
    Slot& slot = slots_.emplace_back();
    slot.name = config.name;
    slot.opener = std::thread([this, &slot, config, &store, &threads] {
      absl::StatusOr<std::shared_ptr<const Dataset>> dataset = Dataset::Open(config, store, threads, slot.progress);
      if (!dataset.ok()) dataset = About(absl::StrCat("dataset ", Quoted(config.name)), dataset.status());
      std::lock_guard lock(mutex_);
      slot.result = std::move(dataset);
      if (--opening_ == 0) store.helpers().StopIdle();
      settled_.notify_all();
    });
  }
}

Catalog::~Catalog() {
  for (Slot& slot : slots_) slot.opener.join();
}

absl::StatusOr<std::shared_ptr<const Dataset>> Catalog::Find(const std::string& name,
                                                             absl::FunctionRef<bool()> cancelled) const {
  const auto slot = std::find_if(slots_.begin(), slots_.end(), [&](const Slot& other) { return other.name == name; });
  if (slot == slots_.end()) {
    std::vector<std::string> names;
    for (const Slot& other : slots_) names.push_back(other.name);
    return NotFound("there is no dataset ", Quoted(name), "; choose from ", QuotedList(names));
  }
  std::unique_lock lock(mutex_);
  while (!settled_.wait_for(lock, std::chrono::milliseconds(100), [&] { return slot->result.has_value(); })) {
    lock.unlock();
    if (cancelled()) return absl::CancelledError("cancelled while the dataset was being indexed");
    lock.lock();
  }
  return *slot->result;
}

std::vector<Catalog::Listing> Catalog::List() const {
  std::lock_guard lock(mutex_);
  std::vector<Listing> listings;
  for (const Slot& slot : slots_) {
    listings.push_back(
        {slot.name, slot.result, slot.progress.files, slot.progress.files_done, slot.progress.ToString()});
  }
  return listings;
}

bool Catalog::WaitUntilSettled(std::chrono::milliseconds timeout) const {
  std::unique_lock lock(mutex_);
  return settled_.wait_for(lock, timeout, [this] { return opening_ == 0; });
}

}  // namespace shardfeed::server
