#include "server/inspection/catalog_report.h"

#include <malloc.h>

#include <algorithm>
#include <iostream>

#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/inspection/summary.h"

namespace shardfeed::server {
namespace {

constexpr std::chrono::seconds kProgressInterval(5);

void LogProgress(const std::vector<Catalog::Listing>& listings) {
  for (const Catalog::Listing& listing : listings) {
    if (listing.is_opening) LogInfo(absl::StrCat("dataset ", Quoted(listing.name), ": indexed ", listing.progress));
  }
}

void LogOutcome(const Catalog::Listing& listing) {
  if (!listing.result->ok()) return LogError(listing.result->status().message());
  if (!listing.reopening.ok()) return LogError(absl::StrCat("the old version stays: ", listing.reopening.message()));
  const std::string subject = absl::StrCat("dataset ", Quoted(listing.name), ": ");
  const absl::StatusOr<DatasetSummary> summary = Summarize(**listing.result);
  if (!summary.ok()) return LogWarning(absl::StrCat(subject, summary.status().message()));
  LogInfo(subject + summary->line);
  if (summary->warning) LogWarning(subject + *summary->warning);
  for (const std::string& text : listing.warnings) LogWarning(subject + text);
}

}  // namespace

void CatalogLog::Update(const std::vector<Catalog::Listing>& listings) {
  const bool is_settled = std::none_of(listings.begin(), listings.end(), std::mem_fn(&Catalog::Listing::is_opening));
  const bool shows_progress = !is_settled && Clock::now() >= next_progress_;
  if (is_settled || shows_progress) next_progress_ = Clock::now() + kProgressInterval;
  if (shows_progress) LogProgress(listings);
  if (!shows_progress && revisions_.empty() && !AnyIsServed(listings)) return;
  bool has_news = false;
  for (const Catalog::Listing& listing : listings) {
    if (!listing.result || std::exchange(revisions_[listing.name], listing.revision) == listing.revision) continue;
    LogOutcome(listing);
    has_news = true;
  }
  if (has_news) malloc_trim(0);
}

std::vector<absl::Status> FailedMixtures(const Catalog& catalog) {
  std::vector<absl::Status> failures;
  for (const std::string& name : catalog.MixtureNames()) {
    const absl::Status status = catalog.Select(name, {}, {}, {}, [](const std::string&) { return true; }).status();
    if (!status.ok() && !absl::IsCancelled(status)) failures.push_back(status);
  }
  return failures;
}

bool AnyIsServed(const std::vector<Catalog::Listing>& listings) {
  return std::any_of(listings.begin(), listings.end(),
                     [](const auto& each) { return each.result && each.result->ok(); });
}

bool PrintCheck(const Catalog& catalog) {
  while (!catalog.WaitUntilSettled(kProgressInterval)) LogProgress(catalog.List());
  bool all_work = true;
  for (const Catalog::Listing& listing : catalog.List()) {
    const std::string subject = absl::StrCat("dataset ", Quoted(listing.name));
    const absl::StatusOr<std::shared_ptr<const Dataset>>& dataset = *listing.result;
    const absl::StatusOr<DatasetSummary> summary = dataset.ok() ? Summarize(*dataset) : dataset.status();
    all_work &= summary.ok();
    if (!summary.ok()) {
      PrintError(dataset.ok() ? About(subject, summary.status()) : dataset.status());
      continue;
    }
    std::cout << subject << ": " << summary->line << "\n";
    if (summary->warning) std::cout << subject << ": warning: " << *summary->warning << "\n";
    for (const std::string& text : listing.warnings) std::cout << subject << ": warning: " << Printable(text) << "\n";
  }
  for (const std::string& name : catalog.MixtureNames()) {
    const absl::StatusOr<Selection> mixture =
        catalog.Select(name, {}, {}, {}, [](const std::string&) { return false; });
    all_work &= mixture.ok();
    if (!mixture.ok()) PrintError(mixture.status());
    if (mixture.ok()) {
      std::cout << mixture->Subject() << ": " << CountOf(mixture->samples(), "sample") << " in "
                << CountOf(mixture->sources.size(), "source") << "\n";
    }
  }
  return all_work;
}

void PrintError(const absl::Status& status) {
  std::cerr << ErrorPrefix() << "shardfeed-server: " << Printable(status.message()) << std::endl;
}

}  // namespace shardfeed::server
