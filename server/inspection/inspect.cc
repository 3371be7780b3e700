#include "server/inspection/inspect.h"

#include <future>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/config/config.h"
#include "server/convention/layout_guess.h"
#include "server/format/data_folder_rule.h"
#include "server/inspection/label_mixing.h"
#include "server/inspection/summary.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

constexpr size_t kArraysListed = 100;

std::vector<std::string> DescribeArray(FileSet& set, Node root, const ArrayPath& array) {
  const absl::StatusOr<std::optional<Found>> found = set.Find(root, array.path);
  absl::StatusOr<Column> column = found.ok() && *found ? ColumnOf(set, **found) : FindColumn(set, root, "", array.path);
  if (const Role role = RoleAt(set, root, array.path); !role.refusal.empty()) column = FailedPrecondition(role.refusal);
  std::vector<std::string> cells = {Printable(array.path), "?", "?", "?", "?"};
  if (array.node && !array.node->type().members.empty() && found.ok() && *found) {
    const Type& type = array.node->type();
    const auto member = std::find_if(type.members.begin(), type.members.end(),
                                     [&](const Member& m) { return m.name == (*found)->rest; });
    Shape shape = array.node->array->shape;
    if (member != type.members.end()) {
      cells[1] = absl::StrCat(Printable(TypeName(*member)), member->big_endian ? " big-endian" : "");
      shape.insert(shape.end(), member->shape.begin(), member->shape.end());
    }
    cells[2] = FormatShape(shape);
    const StorageSummary storage = array.node->file->SummarizeStorage(*array.node->array);
    cells[3] = storage.units;
    cells[4] = storage.codecs;
    if (column.ok() && !storage.slow_because.empty()) {
      cells.push_back("read by a helper, which is slower: " + Printable(storage.slow_because));
    }
  }
  if (!column.ok()) cells.push_back(absl::StrCat("refused: ", Printable(column.status().message())));

  return cells;
}

void PrintArrays(FileSet& set, const Shard& file, size_t file_count, bool list_all, std::ostream& out) {
  out << "# " << Printable(file.name())
      << (file_count == 1 ? "" : absl::StrCat(", one of ", CountOf(file_count, "file"))) << "\n#\n";
  std::vector<ArrayPath> arrays = ListArrays(set, Node::Root(file), true);
  std::stable_partition(arrays.begin(), arrays.end(), [&](const ArrayPath& array) {
    return RoleAt(set, Node::Root(file), array.path).kind != Role::Kind::kBookkeeping;
  });
  std::vector<std::vector<std::string>> rows = {{"ARRAY", "TYPE", "SHAPE", "CHUNKS", "FILTERS"}};
  const size_t listed = list_all ? arrays.size() : std::min(arrays.size(), kArraysListed);
  for (size_t i = 0; i < listed; ++i) rows.push_back(DescribeArray(set, Node::Root(file), arrays[i]));
  out << FormatTable(rows, "#   ");
  if (listed < arrays.size()) out << "#   and " << FormatCount(arrays.size() - listed) << " more; --all lists them\n";
  out << "#\n" << std::flush;
}

struct Tried {
  DatasetConfig config;
  std::shared_ptr<const Dataset> dataset;
  DatasetSummary summary;
  std::vector<std::string> faults;
};

absl::StatusOr<Tried> Try(DatasetConfig config, Indexing& indexing) {
  IndexProgress progress;
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const Dataset> dataset,
                      Dataset::Open(std::move(config), indexing.store, indexing.threads, progress));
  config = dataset->config();
  bool unpacks_more = false;
  for (size_t i = 0; i < config.fields.size(); ++i) {
    if (!dataset->fields()[i].scaling_conflict.empty()) unpacks_more |= !std::exchange(config.fields[i].unpack, true);
  }
  if (unpacks_more) return Try(std::move(config), indexing);
  SF_ASSIGN_OR_RETURN(DatasetSummary summary, Summarize(dataset));
  return Tried{std::move(config), std::move(dataset), std::move(summary)};
}

// Tries each field alone, and then those together that worked.
absl::StatusOr<Tried> TryWithoutBadFields(DatasetConfig config, Indexing& indexing) {
  std::vector<std::string> faults;
  for (const FieldConfig& field : std::exchange(config.fields, {})) {
    DatasetConfig alone = config;
    alone.fields = {field};
    const absl::Status status = Try(std::move(alone), indexing).status();
    if (status.ok()) {
      config.fields.push_back(field);
    } else {
      faults.emplace_back(status.message());
    }
  }
  if (config.fields.empty() || faults.empty()) return FailedPrecondition("no single field is at fault");
  SF_ASSIGN_OR_RETURN(Tried tried, Try(std::move(config), indexing));
  tried.faults = std::move(faults);
  return tried;
}

void PrintMixing(const Dataset& dataset, std::ostream& out) {
  const absl::StatusOr<std::optional<std::string>> mixing = DescribeLabelMixing(dataset);
  if (!mixing.ok()) out << "# How its labels mix was not measured: " << Printable(mixing.status().message()) << ".\n";
  if (mixing.ok() && *mixing) out << "# " << **mixing << ".\n";
}

void PrintUnused(FileSet& set, const Shard& file, const DatasetConfig& config, std::ostream& out) {
  if (config.objects || config.layout == LayoutKind::kRecords || file.format().traits().is_table) return;
  std::vector<std::string> unused;
  for (const ArrayPath& array : ListArrays(set, Node::Root(file), true)) {
    const auto uses_it = [&](const FieldConfig& field) {
      return absl::StartsWith(array.path + "/", absl::StrCat(absl::StripPrefix(field.Path(), "/"), "/")) ||
             field.offsets == array.path;
    };
    if (std::none_of(config.fields.begin(), config.fields.end(), uses_it) &&
        RoleAt(set, Node::Root(file), array.path).is_field()) {
      unused.push_back(array.path);
    }
  }
  if (!unused.empty()) out << "# It does not use " << QuotedList(unused) << ".\n";
}

}  // namespace

absl::Status Inspect(const DatasetConfig& config, bool list_all, Indexing& indexing, std::ostream& out) {
  FileSet set(indexing.store, config.remote);
  SF_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                      set.system().List(config.patterns, config.folder, DataFolderRule(config.options)));
  std::vector<FileRequest> requests(names.size());
  std::transform(names.begin(), names.end(), requests.begin(), [&](const std::string& name) {
    return FileRequest{name, &config.options};
  });
  IndexProgress progress;
  auto indexed = std::async(std::launch::async, [&] { return set.AddAll(requests, indexing.threads, progress); });
  while (indexed.wait_for(std::chrono::seconds(3)) != std::future_status::ready) {
    LogInfo("indexed " + progress.ToString());
  }
  SF_ASSIGN_OR_RETURN(const std::vector<const Shard*> files, indexed.get());
  PrintArrays(set, TypicalFile(files), files.size(), list_all, out);

  std::vector<LayoutGuess> guesses = config.fields.empty() ? GuessLayouts(set, files) : std::vector<LayoutGuess>();
  guesses.push_back({"", {.fields = config.fields}});
  absl::Status first_failure;
  for (const LayoutGuess& guess : guesses) {
    DatasetConfig candidate = config;
    const auto& [layout, objects, fields, window, subsets] = guess.config;
    std::tie(candidate.layout, candidate.objects, candidate.fields, candidate.window, candidate.subsets) =
        std::tie(layout, objects, fields, window, subsets);

    for (std::string& pattern : candidate.patterns.files) {
      pattern = IsUrl(pattern) ? pattern : (config.folder / pattern).string();
    }
    absl::StatusOr<Tried> tried = Try(candidate, indexing);
    if (!tried.ok() && !guess.summary.empty()) {
      absl::StatusOr<Tried> fewer = TryWithoutBadFields(std::move(candidate), indexing);
      if (fewer.ok()) tried = std::move(fewer);
    }
    if (!tried.ok()) {
      first_failure.Update(tried.status());
      continue;
    }
    out << "# This configuration serves " << tried->summary.line << ".\n";
    if (tried->summary.warning) out << "# Warning: " << *tried->summary.warning << ".\n";
    PrintMixing(*tried->dataset, out);
    if (!first_failure.ok()) out << "# A likelier reading failed: " << Printable(first_failure.message()) << ".\n";
    for (const LayoutGuess& other : guesses) {
      if (&other > &guess && !other.summary.empty()) out << "# The files could also give " << other.summary << ".\n";
    }
    for (const std::string& fault : tried->faults) out << "# It leaves out a field: " << Printable(fault) << ".\n";
    PrintUnused(set, TypicalFile(files), tried->config, out);
    const auto has_secret = [](const std::string& pattern) { return WithoutSecrets(pattern) != pattern; };
    if (std::any_of(config.patterns.files.begin(), config.patterns.files.end(), has_secret)) {
      out << "# A URL's login or query is not shown, so put it back.\n";
    }
    out << FormatDatasetConfig(tried->config);
    return absl::OkStatus();
  }
  return first_failure;
}

}  // namespace shardfeed::server
