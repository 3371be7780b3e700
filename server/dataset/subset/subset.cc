#include "server/dataset/subset/subset.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/dataset/subset/rule_subsets.h"
#include "server/format/column_reads.h"
#include "server/plan/permutation.h"

namespace shardfeed::server {
namespace {

// Consecutive objects that one list speaks of: a file's, or all.
struct Scope {
  const Shard* list_file;
  size_t first;
  size_t end;
};

class SubsetReader {
 public:
  SubsetReader(FileSet& set, const SubsetUniverse& universe) : set_(set), universe_(universe) {}

  uint64_t Size(bool of_objects) const {
    return of_objects ? universe_.objects.size() : universe_.sample_starts.back();
  }

  absl::StatusOr<Subset> FromFraction(const SubsetConfig& config) const {
    constexpr uint64_t kLargest = uint64_t{1} << 28;
    const uint64_t size = Size(universe_.numbers_count_objects);
    if (size > kLargest) {
      return Unimplemented("a fraction of over 2^28 samples is not supported; use 'share'");
    }
    const auto bound = [size](double share) {
      return static_cast<uint64_t>(std::llround(share * static_cast<double>(size)));
    };
    const uint64_t first = bound(config.fraction->first);
    const uint64_t end = bound(config.fraction->second);
    const Permutation permutation(size, DeriveKey({config.seed}));
    IdSet::Writer members(set_.store().cache());
    for (uint64_t i = 0; i < size; ++i) {
      if (const uint64_t place = permutation(i); place >= first && place < end) members.Add({i, 1});
    }
    return Subset{universe_.numbers_count_objects, members.Finish()};
  }

  absl::StatusOr<Subset> FromPeriod(const CoordinateChoice& period) const {
    SF_ASSIGN_OR_RETURN(IdSet members, universe_.samples_in(period));
    return Subset{false, std::move(members)};
  }

  absl::StatusOr<Subset> FromList(const std::string& path, const Shard* list_file) {
    std::optional<bool> of_objects;
    IdSet::Writer members(set_.store().cache());
    for (const Scope& scope : Scopes(list_file)) {
      if (Node::Root(*scope.list_file).children().empty() && list_file == nullptr) continue;
      SF_ASSIGN_OR_RETURN(const Column list, FindColumn(set_, Node::Root(*scope.list_file), "", path));
      if (std::count(list.shape().begin(), list.shape().end(), 0) > 0) continue;
      const bool has_names = list.member->dtype == DType::kString;
      if (of_objects.value_or(has_names || universe_.numbers_count_objects) !=
          (has_names || universe_.numbers_count_objects)) {
        return FailedPrecondition(Describe(list), ": some files list names and others numbers; make them alike");
      }
      of_objects = has_names || universe_.numbers_count_objects;
      SF_RETURN_IF_ERROR(has_names ? AddNames(list, scope, members) : AddNumbers(list, scope, members));
    }
    return Subset{of_objects.value_or(true), members.Finish()};
  }

 private:
  std::vector<Scope> Scopes(const Shard* list_file) const {
    if (list_file != nullptr) return {{list_file, 0, universe_.objects.size()}};
    std::vector<Scope> scopes;
    for (size_t i = 0; i < universe_.objects.size(); ++i) {
      if (scopes.empty() || scopes.back().list_file != universe_.objects[i].file) {
        scopes.push_back({universe_.objects[i].file, i, i});
      }
      ++scopes.back().end;
    }
    return scopes;
  }

  // A name is an object's path or the last part of it. A file that is an object goes by its own name.
  absl::Status AddNames(const Column& list, const Scope& scope, IdSet::Writer& members) {
    constexpr uint64_t kSeveral = UINT64_MAX;
    std::unordered_map<std::string, uint64_t> numbers;
    for (size_t i = scope.first; i < scope.end; ++i) {
      const Object& object = universe_.objects[i];
      const std::string& path = object.path.empty() ? object.file->name() : object.path;
      for (const std::string& name : {path, path.substr(path.rfind('/') + 1)}) {
        if (const auto [known, added] = numbers.emplace(name, i); known->second != i) known->second = kSeveral;
      }
    }
    SF_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadStrings(list));
    std::vector<bool> chosen(scope.end - scope.first);
    for (const std::string& name : names) {
      auto found = numbers.find(name);
      if (found == numbers.end()) found = numbers.find(std::string(absl::StripPrefix(name, "/")));
      if (found == numbers.end() || found->second == kSeveral) {
        return FailedPrecondition(Describe(list), " lists ", Quoted(name), ", which names ",
                                  found == numbers.end() ? "none" : "several",
                                  " of the objects; correct the list or 'objects'");
      }
      chosen[found->second - scope.first] = true;
    }
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (chosen[i]) members.Add({scope.first + i, 1});
    }
    return absl::OkStatus();
  }

  absl::Status AddNumbers(const Column& list, const Scope& scope, IdSet::Writer& members) {
    const bool of_objects = universe_.numbers_count_objects;
    const uint64_t first = of_objects ? scope.first : universe_.sample_starts[scope.first];
    const uint64_t count = (of_objects ? scope.end : universe_.sample_starts[scope.end]) - first;
    const absl::string_view noun = of_objects ? "object" : "sample";
    const auto read = [&](TableWriter<uint64_t>& table) {
      return ForEachCount(list, [&](uint64_t each) { table.Add(each); });
    };
    const std::string name = absl::StrCat("list", list.number(), list.member->name);
    SF_ASSIGN_OR_RETURN(const Table<uint64_t> numbers,
                        set_.store().Derive<uint64_t>(*list.file, name, list.files_identity(), read));

    if (list.member->dtype == DType::kBool) {
      if (numbers.size() != count) {
        return FailedPrecondition(Describe(list), " has ", CountOf(numbers.size(), "boolean"), " for ",
                                  CountOf(count, noun), "; name a list with one for each");
      }
      for (uint64_t i = 0; i < count; ++i) {
        if (numbers[i] != 0) members.Add({first + i, 1});
      }
      return absl::OkStatus();
    }
    // Zeros and ones are most likely flags, and read as indexes they would make a subset of two.
    if (numbers.size() > 2 && *std::max_element(numbers.begin(), numbers.end()) <= 1) {
      return FailedPrecondition(Describe(list), " holds only zeros and ones; store flags as booleans, or list indexes");
    }
    const uint64_t lowest = universe_.first_record ? *universe_.first_record + first : 0;
    for (const uint64_t number : numbers) {
      if (number - lowest >= count) {
        return FailedPrecondition(Describe(list), " lists index ", FormatCount(number), " but there are ",
                                  CountOf(count, noun), " from ", lowest, "; correct the list");
      }
    }
    std::vector<uint64_t> sorted;
    if (!std::is_sorted(numbers.begin(), numbers.end())) sorted.assign(numbers.begin(), numbers.end());
    std::sort(sorted.begin(), sorted.end());
    for (const uint64_t number : sorted.empty() ? numbers.items() : sorted) members.Add({first + number - lowest, 1});
    return absl::OkStatus();
  }

  FileSet& set_;
  const SubsetUniverse& universe_;
};

Subset Complement(const Subset& subset, uint64_t size, CacheFolder& folder) {
  constexpr uint64_t kPlacesAtOnce = 1 << 16;
  IdSet::Writer rest(folder);
  uint64_t next = 0;
  for (uint64_t place = 0; place < subset.members.size(); place += kPlacesAtOnce) {
    for (const IdRange& range : subset.members.IdsAt({place, std::min(kPlacesAtOnce, subset.members.size() - place)})) {
      rest.Add({next, range.first - next});
      next = range.end();
    }
  }
  rest.Add({next, size - next});
  return {subset.of_objects, rest.Finish()};
}

}  // namespace

absl::StatusOr<std::map<std::string, Subset>> ReadSubsets(FileSet& set, const DatasetConfig& config,
                                                          const std::map<std::string, const Shard*>& list_files,
                                                          const SubsetUniverse& universe) {
  SubsetReader reader(set, universe);
  std::map<std::string, Subset> subsets;
  for (const auto& [name, subset] : config.subsets) {
    if (subset.except || IsByRule(config, subset)) continue;
    absl::StatusOr<Subset> read = subset.list
                                      ? reader.FromList(*subset.list, subset.file ? list_files.at(name) : nullptr)
                                  : subset.period ? reader.FromPeriod(*subset.period)
                                                  : reader.FromFraction(subset);
    if (!read.ok()) return About(absl::StrCat("subset ", Quoted(name)), read.status());
    subsets[name] = *std::move(read);
  }
  for (const auto& [name, subset] : config.subsets) {
    if (!subset.except || IsByRule(config, subset)) continue;
    const Subset& other = subsets.at(*subset.except);
    subsets[name] = Complement(other, reader.Size(other.of_objects), set.store().cache());
  }
  return subsets;
}

}  // namespace shardfeed::server
