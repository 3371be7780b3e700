// Dataset::Open: from a configuration and files to fields, a layout and subsets.
#include <algorithm>
#include <climits>
#include <mutex>
#include <set>
#include <unordered_map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/convention/records.h"
#include "server/dataset/dataset.h"
#include "server/dataset/derived/coordinates.h"
#include "server/dataset/field/cutting.h"
#include "server/dataset/field/default_fields.h"
#include "server/dataset/field/field_builder.h"
#include "server/dataset/field/parallel_lines.h"
#include "server/dataset/fingerprint.h"
#include "server/dataset/subset/rule_subsets.h"
#include "server/dataset/subset/timeline.h"
#include "server/format/data_folder_rule.h"
#include "server/format/detection.h"
#include "server/storage/listing.h"

namespace shardfeed::server {

class DatasetBuilder {
 public:
  DatasetBuilder(DatasetConfig config, IndexStore& store, ThreadPool& threads)
      : dataset_(new Dataset(std::move(config), store, threads)), config_(dataset_->config_), set_(dataset_->files_) {}

  absl::StatusOr<std::shared_ptr<const Dataset>> Build(IndexProgress& progress, const FileChoice& choice) && {
    SF_RETURN_IF_ERROR(OpenFiles(progress, choice));
    if (choice.earlier != nullptr && choice.earlier->taken == choice.scan->taken) return nullptr;
    if (choice.scan != nullptr && choice.scan->left_out > 0 && PairsFiles()) {
      return About("its fields' files go in pairs, so none can be left out",
                   FailedPrecondition(choice.scan->first_cause));
    }
    SF_ASSIGN_OR_RETURN(
        dataset_->has_meant_fields_,
        CompleteConfig(set_, FilesOf(config_.fields.empty() ? FieldConfig() : config_.fields[0]), config_));
    SF_RETURN_IF_ERROR(*config_.layout == LayoutKind::kRecords ? BuildRecordFields() : BuildFields());
    SF_RETURN_IF_ERROR(CheckSelectionWasUsed(context_));
    SF_RETURN_IF_ERROR(CountBadLines());
    SF_RETURN_IF_ERROR(BuildLayout());
    ChoosePool();
    SF_RETURN_IF_ERROR(About("time", FindTimeGaps()));
    SF_RETURN_IF_ERROR(BuildSubsets());
    Summarize();
    SF_ASSIGN_OR_RETURN(dataset_->fingerprint_, Fingerprint(data_files_, dataset_->common_folder_, dataset_->objects_,
                                                            dataset_->fields_, dataset_->layout_->segments()));
    AddToFingerprint();
    dataset_->has_meant_fields_ |= context_.has_met_stand_in;
    return std::move(dataset_);
  }

 private:
  // Files, and how they are read.
  using Patterns = std::pair<FilePatterns, FormatOptions>;

  Patterns PatternsOf(const FieldConfig& field) const {
    return {field.patterns.empty() ? config_.patterns : field.patterns, field.options.Over(config_.options)};
  }

  const std::vector<const Shard*>& FilesOf(const FieldConfig& field) const { return files_.at(PatternsOf(field)); }

  absl::Status OpenFiles(IndexProgress& progress, const FileChoice& choice) {
    set_.system().CountListedIn(progress.listed);
    if (choice.only != nullptr) set_.WantListings(*choice.only);
    if (config_.fields.empty()) files_[PatternsOf({})];
    for (const FieldConfig& field : config_.fields) files_[PatternsOf(field)];

    for (const auto& [patterns, ignored] : files_) SF_RETURN_IF_ERROR(set_.system().Expect(patterns.first));

    // Columns of one file that differ only in their types are listed and indexed once.
    std::map<std::tuple<FilePatterns, std::optional<FormatId>, bool>, std::vector<std::string>> listings;
    const auto listing_of = [&](const Patterns& patterns) -> auto& {
      return listings[{patterns.first, patterns.second.format, patterns.second.dtype.has_value()}];
    };
    std::unordered_map<std::string, const Shard*> by_index_name;
    std::vector<FileRequest> requests;
    for (const auto& [patterns, ignored] : files_) {
      std::vector<std::string>& names = listing_of(patterns);
      if (names.empty()) {
        SF_ASSIGN_OR_RETURN(names, set_.system().List(patterns.first, config_.folder, DataFolderRule(patterns.second)));
        ReplaceCompanions(set_.system(), patterns.second, names);
        std::erase_if(names, [&](const std::string& name) {
          return choice.only != nullptr && !std::ranges::binary_search(*choice.only, HashOfName(name));
        });
        if (names.empty()) return NotFound("none of its files is here");
      }
      for (const std::string& name : names) {
        if (by_index_name.emplace(IndexStore::IndexName(name, patterns.second), nullptr).second) {
          requests.push_back({name, &patterns.second});
        }
      }
    }
    SortNaturally(requests, &FileRequest::name);
    SF_ASSIGN_OR_RETURN(data_files_, choice.scan == nullptr ? set_.AddAll(requests, dataset_->threads(), progress)
                                                            : AddWholeFiles(requests, progress, choice));

    std::vector<std::string> all_names;
    for (size_t i = 0; i < requests.size(); ++i) {
      by_index_name[IndexStore::IndexName(requests[i].name, *requests[i].options)] = data_files_[i];
      if (i == 0 || requests[i].name != all_names.back()) all_names.push_back(requests[i].name);
    }
    dataset_->common_folder_ = CommonFolder(all_names);
    dataset_->file_count_ = all_names.size();
    for (auto& [patterns, files] : files_) {
      for (const std::string& name : listing_of(patterns)) {
        if (const Shard* file = by_index_name[IndexStore::IndexName(name, patterns.second)]) files.push_back(file);
      }
      if (files.empty()) return FailedPrecondition(choice.scan->first_cause);
      dataset_->listings_.push_back(files);
    }
    for (const std::string& folder : config_.allow_folders) {
      SF_RETURN_IF_ERROR(set_.AllowFolder(folder, config_.folder));
    }
    return absl::OkStatus();
  }

  // Drops the requests for the others.
  absl::StatusOr<std::vector<const Shard*>> AddWholeFiles(std::vector<FileRequest>& requests, IndexProgress& progress,
                                                          const FileChoice& choice) {
    Scan& scan = *choice.scan;
    std::mutex mutex;
    Screening screening{[&](const ByteSource& file) {
      const uint64_t version = StableHash().AddText(file.name()).AddText(file.version()).value();
      const bool is_new = choice.earlier != nullptr && !std::ranges::binary_search(choice.earlier->seen, version);
      const bool is_unfinished = is_new || file.IsOpenForWriting();
      std::lock_guard lock(mutex);
      scan.seen.push_back(version);
      if (!is_unfinished) return absl::OkStatus();
      return FailedPrecondition(Printable(file.name()), ": it may still be being written; wait until it is at rest");
    }};
    SF_ASSIGN_OR_RETURN(std::vector<const Shard*> files,
                        set_.AddAll(requests, dataset_->threads(), progress, &screening));
    std::sort(scan.seen.begin(), scan.seen.end());
    std::vector<FileRequest> whole;
    for (size_t i = 0; i < files.size(); ++i) {
      if (files[i] != nullptr) whole.push_back(std::move(requests[i]));
      if (files[i] == nullptr && scan.left_out++ == 0) scan.first_cause = std::string(screening.faults[i].message());
    }
    requests = std::move(whole);
    std::erase(files, nullptr);
    scan.taken = set_.Version();
    return files;
  }

  absl::Status AddField(FieldConfig config, const std::vector<Object>& objects) {
    // A dataset's type is for its own files, and for any that do not state theirs.
    if (config.patterns.empty() || (!objects.empty() && objects[0].file->format().traits().infers_types)) {
      config.options = PatternsOf(config).second;
    }
    absl::StatusOr<Field> field = BuildField(context_, config, objects);
    if (!field.ok()) return names_fields_ ? field.status() : Withhold(config, objects, field.status());
    dataset_->field_places_.emplace(field->name, dataset_->fields_.size());
    dataset_->fields_.push_back(*std::move(field));
    built_configs_.insert(config.name);
    return absl::OkStatus();
  }

  // Returns the fault if it is not one of an optional column.
  absl::Status Withhold(const FieldConfig& field, const std::vector<Object>& objects, const absl::Status& fault) {
    const std::string& name = field.name;
    bool is_optional = false;
    bool is_further = false;
    for (const Object& object : objects) {
      const Shard& file = *object.file;
      if (config_.conventions && RoleAt(set_, object.node, field.Path()).kind == Role::Kind::kUnreadable) {
        is_optional = is_further = true;
      }
      if (!file.format().traits().is_table || object.node.children().empty()) continue;
      const std::optional<Found> found = file.FindColumn(name);
      const std::optional<Node> column = found ? found->node : file.AbsentColumn();
      is_optional |= column && file.IsOptional(*column->array);
      is_further |= !found && file.format().traits().may_have_further_columns;
    }
    if (!is_optional) return fault;
    dataset_->withheld_.push_back({ValidUtf8(name), fault, !is_further});
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Object>> ObjectsIn(const Patterns& patterns) {
    absl::StatusOr<std::vector<Object>> objects = MatchObjects(set_, files_.at(patterns), config_.objects.value_or(""));
    if (!objects.ok() || !config_.has_trajectories) return objects;
    std::vector<FieldConfig> own = config_.fields;
    std::erase_if(own, [&](const FieldConfig& field) { return PatternsOf(field) != patterns; });
    return SplitTrajectories(set_, own, *objects);
  }

  absl::Status BuildFields() {
    const Patterns first_patterns = PatternsOf(config_.fields[0]);
    std::map<Patterns, std::vector<Object>> objects;
    SF_ASSIGN_OR_RETURN(objects[first_patterns], ObjectsIn(first_patterns));
    for (const FieldConfig& field : config_.fields) {
      if (!objects.contains(PatternsOf(field))) {
        SF_ASSIGN_OR_RETURN(std::vector<Object> own, ObjectsIn(PatternsOf(field)));
        const std::vector<Object>& first = objects[first_patterns];
        if (own.empty() || !own[0].path.empty()) {
          SF_ASSIGN_OR_RETURN(own, JoinObjects(first, std::move(own)));
        } else if (*config_.layout == LayoutKind::kObjects && own.size() != first.size()) {
          return FailedPrecondition(Quoted(field.name), " has ", CountOf(own.size(), "file"), " but ",
                                    Quoted(config_.fields[0].name), " has ", FormatCount(first.size()),
                                    ", and each file is a sample; give them as many");
        }
        objects[PatternsOf(field)] = std::move(own);
      }
      SF_RETURN_IF_ERROR(AddField(field, objects[PatternsOf(field)]));
    }
    if (dataset_->fields_.empty()) return dataset_->withheld_[0].fault;
    std::erase_if(config_.fields, [this](const FieldConfig& field) { return !built_configs_.contains(field.name); });
    // Samples are traced to the objects of the field that the layout counts by.
    size_t lead = 0;
    while (lead + 1 < config_.fields.size() && dataset_->fields_[lead].take == Field::Take::kWhole) ++lead;
    dataset_->objects_ =
        std::move(objects[PatternsOf(config_.fields[*config_.layout == LayoutKind::kObjects ? 0 : lead])]);
    return absl::OkStatus();
  }

  absl::Status BuildRecordFields() {
    for (const FieldConfig& field : config_.fields) {
      SF_ASSIGN_OR_RETURN(Records records, FindRecords(set_, FilesOf(field), field.Path()));
      const uint64_t count = dataset_->objects_.size();
      if (first_record_ && (records.first_index != *first_record_ || records.arrays.size() != count)) {
        return FailedPrecondition(Printable(records.arrays[0].file->name()), ": ", Quoted(field.name), " has records ",
                                  records.first_index, " to ", records.first_index + records.arrays.size() - 1, " but ",
                                  Quoted(config_.fields[0].name), " has ", *first_record_, " to ",
                                  *first_record_ + count - 1, "; add the files with the missing ones");
      }
      SF_RETURN_IF_ERROR(AddField(field, records.arrays));
      if (!first_record_) dataset_->objects_ = std::move(records.arrays);
      first_record_ = records.first_index;
    }
    return absl::OkStatus();
  }

  bool PairsFiles() const {
    return std::ranges::any_of(files_,
                               [this](const auto& each) { return each.first.first != files_.begin()->first.first; });
  }

  absl::Status CountBadLines() {
    const auto pairs_other_files = [this](const auto& files) {
      return !std::ranges::equal(files, dataset_->listings_[0], {}, &Shard::name, &Shard::name);
    };
    const bool has_parallel_files = std::ranges::any_of(dataset_->listings_, pairs_other_files);
    std::vector<const Shard*>& found = dataset_->files_with_bad_lines_;
    for (const Shard* file : data_files_) {
      const BadLines* bad = file->bad_lines();
      if (bad == nullptr || (!found.empty() && found.back()->name() == file->name())) continue;
      if (has_parallel_files) {
        return FailedPrecondition(
            Printable(file->name()), ":", bad->first[0].number, ": ", bad->first[0].cause,
            ", and without that line its rows would be out of step with another field's; mend it");
      }
      found.push_back(file);
      dataset_->lines_left_out_ += bad->count;
    }
    return absl::OkStatus();
  }

  bool samples_are_objects() const {
    return config_.layout == LayoutKind::kObjects || config_.layout == LayoutKind::kRecords;
  }

  absl::Status BuildLayout() {
    const std::vector<Object>& objects = dataset_->objects_;
    if (!samples_are_objects()) {
      SF_RETURN_IF_ERROR(CheckParallelLines(dataset_->fields_));
      SF_ASSIGN_OR_RETURN(dataset_->layout_, MakeRowsLayout(dataset_->fields_));
      return absl::OkStatus();
    }
    std::vector<uint64_t> file_starts = {0};
    for (size_t i = 1; i <= objects.size(); ++i) {
      if (i == objects.size() || objects[i].file != objects[i - 1].file) file_starts.push_back(i);
    }
    dataset_->layout_ = MakeObjectsLayout(dataset_->fields_, file_starts);
    return absl::OkStatus();
  }

  void ChoosePool() {
    std::set<std::string> origins;
    for (const Shard* file : data_files_) origins.insert(OriginOf(file->name()));
    origins.erase("");
    if (origins.empty()) return;
    StoreThreads& pools = set_.store().resources().store_threads;
    dataset_->pool_ = pools.PoolOf(absl::StrJoin(origins, " "), dataset_->threads().size());
  }

  absl::Status FindTimeGaps() {
    if (!config_.time) return absl::OkStatus();
    SF_ASSIGN_OR_RETURN(dataset_->after_gaps_, FindGaps(*dataset_, *dataset_->layout_));
    return absl::OkStatus();
  }

  // Which samples there are may also go by these, though the arrays' shapes do not show it.
  void AddToFingerprint() {
    if (config_.select.empty() && dataset_->after_gaps_.empty()) return;
    StableHash hash;
    hash.AddNumber(dataset_->fingerprint_).AddNumbers(dataset_->after_gaps_.items());
    for (const auto& [dimension, choice] : config_.select) hash.AddText(dimension).AddText(ToString(choice));
    dataset_->fingerprint_ = hash.value();
  }

  absl::Status BuildSubsets() {
    SF_ASSIGN_OR_RETURN(const std::shared_ptr<const SampleSet> samples, dataset_->Samples("", {}));
    if (config_.subsets.empty()) return absl::OkStatus();
    std::map<std::string, const Shard*> list_files;
    for (const auto& [name, subset] : config_.subsets) {
      if (subset.share && dataset_->fixed_folders_.empty()) {
        dataset_->fixed_folders_ = FixedFolders(set_.system(), config_);
      }
      if (subset.share || subset.where) {
        SF_RETURN_IF_ERROR(About("subset " + Quoted(name), CheckRule(*dataset_, *samples, subset)));
      }
      if (!subset.file) continue;
      SF_ASSIGN_OR_RETURN(const std::string file, set_.system().NameOf(*subset.file, config_.folder));
      const FormatOptions by_its_name;
      SF_ASSIGN_OR_RETURN(list_files[name], set_.Add({file, &by_its_name}));
    }
    // Windows of one object overlap, so a split keeps objects whole where it can.
    const std::vector<Object>& objects = dataset_->objects_;
    const bool splits_windows_by_object =
        config_.layout == LayoutKind::kWindows && !config_.across_files && objects.size() > 1;
    SubsetUniverse universe{objects, samples_are_objects() || splits_windows_by_object, {0}, first_record_};
    universe.samples_in = [&](const CoordinateChoice& period) {
      return SamplesIn(*dataset_, *dataset_->layout_, *samples, period);
    };
    for (size_t i = 0; i < objects.size(); ++i) {
      universe.sample_starts.push_back(samples->layout().IdsOfObject(i).end());
    }
    SF_ASSIGN_OR_RETURN(dataset_->subsets_, ReadSubsets(set_, config_, list_files, universe));
    return absl::OkStatus();
  }

  void Summarize() {
    std::set<const Array*> counted;
    const auto count_chunks = [&](const Field& field) {
      for (const Column& column : field.columns) {
        if (column.member == nullptr) continue;
        dataset_->is_remote_ |= column.file->is_remote();
        dataset_->has_copies_ |= column.file->expanded_copy() != nullptr;
        const uint64_t chunks = column.file->UnitsToDecode(column);
        if (chunks > 0 && counted.insert(column.array).second) dataset_->chunks_ += chunks;
      }
    };
    for (const Field& field : dataset_->fields_) {
      count_chunks(field);
      if (field.sparse_indices != nullptr) count_chunks(*field.sparse_indices);
    }

    for (size_t i = 0; i < dataset_->objects_.size(); ++i) {
      const size_t object = dataset_->ShardOf(i).source()->folder() != nullptr ? PATH_MAX : dataset_->PathOf(i).size();
      dataset_->longest_source_ = std::max(dataset_->longest_source_, dataset_->FileOf(i).size() + object);
    }

    // Of the root, and of the groups that hold all the objects.
    const std::vector<std::string> parts = absl::StrSplit(config_.objects.value_or(""), '/', absl::SkipEmpty());
    std::string path;
    for (size_t depth = 0; depth == 0 || (depth < parts.size() && !HasWildcard(parts[depth - 1])); ++depth) {
      if (depth > 0) path = JoinPath(path, parts[depth - 1]);
      const std::optional<Found> group = set_.Find(Node::Root(*data_files_[0]), path).value_or(std::nullopt);
      if (!group) break;
      for (Attribute& attribute : ReadAttributes(group->node, path, context_.attribute_room)) {
        dataset_->attributes_.push_back(std::move(attribute));
      }
    }
  }

  std::shared_ptr<Dataset> dataset_;
  DatasetConfig& config_;
  FileSet& set_;
  const bool names_fields_ = !config_.fields.empty();
  std::set<std::string> built_configs_;
  std::vector<const Shard*> data_files_;  // In natural order.
  std::map<Patterns, std::vector<const Shard*>> files_;
  std::optional<uint64_t> first_record_;
  FieldContext context_{set_, config_};
};

absl::StatusOr<std::shared_ptr<const Dataset>> Dataset::Open(DatasetConfig config, IndexStore& store,
                                                             ThreadPool& threads, IndexProgress& progress,
                                                             const FileChoice& choice) {
  return DatasetBuilder(std::move(config), store, threads).Build(progress, choice);
}

}  // namespace shardfeed::server
