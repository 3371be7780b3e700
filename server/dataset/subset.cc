#include "server/dataset/subset.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/column_reads.h"
#include "server/plan/permutation.h"

namespace shardfeed::server {
namespace {

// Consecutive objects that one list speaks of: a file's, or all.
struct Scope {
  const IndexedFile* list_file;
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
    Subset subset{universe_.numbers_count_objects};
    const uint64_t size = Size(subset.of_objects);
    if (size > kLargest) {
      return Unimplemented(
          "a fraction of over 2^28 samples is not supported; split them with --skip-samples and --max-samples");
    }
    const auto bound = [size](double share) {
      return static_cast<uint64_t>(std::llround(share * static_cast<double>(size)));
    };
    const uint64_t first = bound(config.fraction->first);
    const uint64_t end = bound(config.fraction->second);
    const Permutation permutation(size, DeriveKey({config.seed}));
    for (uint64_t i = 0; i < size; ++i) {
      if (const uint64_t place = permutation(i); place >= first && place < end) AppendIds({i, 1}, subset.members);
    }
    return subset;
  }

  absl::StatusOr<Subset> FromList(const std::string& path, const IndexedFile* list_file) {
    std::optional<bool> of_objects;
    std::vector<uint64_t> chosen;
    for (const Scope& scope : Scopes(list_file)) {
      if (Node::Root(*scope.list_file).children().empty() && list_file == nullptr) continue;
      SF_ASSIGN_OR_RETURN(const Column list, FindColumn(set_, Node::Root(*scope.list_file), "", path));
      if (std::count(list.array.shape().begin(), list.array.shape().end(), 0) > 0) continue;
      const bool has_names = list.member->dtype == DType::kString;
      if (of_objects.value_or(has_names || universe_.numbers_count_objects) !=
          (has_names || universe_.numbers_count_objects)) {
        return FailedPrecondition(Describe(list.array), ": some files list names and others numbers; make them alike");
      }
      of_objects = has_names || universe_.numbers_count_objects;
      SF_RETURN_IF_ERROR(has_names ? AddNames(list, scope, chosen) : AddNumbers(list, scope, chosen));
    }
    std::sort(chosen.begin(), chosen.end());
    Subset subset{of_objects.value_or(true)};
    for (const uint64_t number : chosen) AppendIds({number, 1}, subset.members);
    return subset;
  }

 private:
  std::vector<Scope> Scopes(const IndexedFile* list_file) const {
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
  absl::Status AddNames(const Column& list, const Scope& scope, std::vector<uint64_t>& chosen) {
    constexpr uint64_t kSeveral = UINT64_MAX;
    std::unordered_map<std::string, uint64_t> numbers;
    for (size_t i = scope.first; i < scope.end; ++i) {
      const Object& object = universe_.objects[i];
      const std::string& path = object.path.empty() ? object.file->source->name() : object.path;
      for (const std::string& name : {path, path.substr(path.rfind('/') + 1)}) {
        if (const auto [known, added] = numbers.emplace(name, i); known->second != i) known->second = kSeveral;
      }
    }
    SF_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadStrings(list, set_.store().helpers()));
    for (const std::string& name : names) {
      auto found = numbers.find(name);
      if (found == numbers.end()) found = numbers.find(std::string(absl::StripPrefix(name, "/")));
      if (found == numbers.end() || found->second == kSeveral) {
        return FailedPrecondition(Describe(list.array), " lists ", Quoted(name), ", which names ",
                                  found == numbers.end() ? "none" : "several",
                                  " of the objects; correct the list or 'objects'");
      }
      chosen.push_back(found->second);
    }
    return absl::OkStatus();
  }

  absl::Status AddNumbers(const Column& list, const Scope& scope, std::vector<uint64_t>& chosen) {
    const bool of_objects = universe_.numbers_count_objects;
    const uint64_t first = of_objects ? scope.first : universe_.sample_starts[scope.first];
    const uint64_t count = (of_objects ? scope.end : universe_.sample_starts[scope.end]) - first;
    const absl::string_view noun = of_objects ? "object" : "sample";
    SF_ASSIGN_OR_RETURN(
        const std::vector<uint64_t> numbers,
        set_.store().Numbers(*list.array.file, absl::StrCat("list", list.array.number(), list.member->name),
                             list.array.files_identity(), [&] { return ReadCounts(list, set_.store().helpers()); }));
    if (list.member->dtype == DType::kBool) {
      if (numbers.size() != count) {
        return FailedPrecondition(Describe(list.array), " has ", CountOf(numbers.size(), "boolean"), " for ",
                                  CountOf(count, noun), "; name a list with one for each");
      }
      for (uint64_t i = 0; i < count; ++i) {
        if (numbers[i] != 0) chosen.push_back(first + i);
      }
      return absl::OkStatus();
    }
    // Zeros and ones are most likely flags, and read as indexes they would make a subset of two.
    if (numbers.size() > 2 && *std::max_element(numbers.begin(), numbers.end()) <= 1) {
      return FailedPrecondition(Describe(list.array),
                                " holds only zeros and ones; store flags as booleans, or list indexes");
    }
    const uint64_t lowest = universe_.first_record ? *universe_.first_record + first : 0;
    for (const uint64_t number : numbers) {
      if (number - lowest >= count) {
        return FailedPrecondition(Describe(list.array), " lists index ", FormatCount(number), " but there are ",
                                  CountOf(count, noun), " from ", lowest, "; correct the list");
      }
      chosen.push_back(first + number - lowest);
    }
    return absl::OkStatus();
  }

  FileSet& set_;
  const SubsetUniverse& universe_;
};

Subset Complement(const Subset& subset, uint64_t size) {
  Subset rest{subset.of_objects};
  uint64_t next = 0;
  for (const IdRange& range : subset.members) {
    AppendIds({next, range.first - next}, rest.members);
    next = range.end();
  }
  AppendIds({next, size - next}, rest.members);
  return rest;
}

}  // namespace

void AppendIds(IdRange ids, std::vector<IdRange>& ranges) {
  if (ids.count == 0) return;
  if (ranges.empty() || ranges.back().end() < ids.first) return ranges.push_back(ids);
  ranges.back().count = ids.end() - ranges.back().first;
}

absl::StatusOr<std::map<std::string, Subset>> ReadSubsets(FileSet& set, const DatasetConfig& config,
                                                          const std::map<std::string, const IndexedFile*>& list_files,
                                                          const SubsetUniverse& universe) {
  SubsetReader reader(set, universe);
  std::map<std::string, Subset> subsets;
  for (const auto& [name, subset] : config.subsets) {
    if (subset.except) continue;
    absl::StatusOr<Subset> read = subset.list
                                      ? reader.FromList(*subset.list, subset.file ? list_files.at(name) : nullptr)
                                      : reader.FromFraction(subset);
    if (!read.ok()) return About(absl::StrCat("subset ", Quoted(name)), read.status());
    subsets[name] = *std::move(read);
  }
  for (const auto& [name, subset] : config.subsets) {
    if (!subset.except) continue;
    const Subset& other = subsets.at(*subset.except);
    subsets[name] = Complement(other, reader.Size(other.of_objects));
  }
  return subsets;
}

}  // namespace shardfeed::server
