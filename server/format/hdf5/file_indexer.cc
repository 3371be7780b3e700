#include "server/format/hdf5/file_indexer.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <vector>

#include "common/status.h"
#include "server/format/hdf5/array_indexer.h"

namespace shardfeed::server::hdf5 {
namespace {

struct Link {
  std::string name;
  H5L_type_t type;
  uint64_t address_or_size;
};

// No object is visited twice, and each takes many times the room that the cache counts it at. So the cache is kept
// small, and grows only at a stroke, to take in the names of a large group while that is listed.
void ShrinkMetadataCache(hid_t file) {
  H5AC_cache_config_t config{};
  config.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  if (H5Fget_mdc_config(file, &config) < 0) return;
  config.set_initial_size = true;
  config.initial_size = config.min_size = 128 << 10;
  config.max_size = 128 << 20;
  config.incr_mode = H5C_incr__off;
  config.decr_mode = H5C_decr__off;
  H5Fset_mdc_config(file, &config);
}

// Objects are opened by address, which is quicker than by name and visits each once, however it is linked.
class FileIndexer {
 public:
  FileIndexer(Driver& driver, hid_t file, uint64_t file_size, ArrayIndex& index)
      : driver_(driver), file_(file), index_(index), arrays_(driver, file_size, index) {}

  absl::Status Run() {
    H5O_info_t root{};
    if (H5Oget_info2(file_, &root, H5O_INFO_BASIC) < 0) return DataLoss(ExplainFailure());
    if (AddObject(root.addr) == std::nullopt || index_.groups.empty()) return DataLoss(ExplainDamage("no root group"));
    for (size_t group = 0; group < group_addresses_.size(); ++group) SF_RETURN_IF_ERROR(AddChildren(group));
    index_.chunk_count = index_.chunks.size();
    return absl::OkStatus();
  }

 private:
  struct Target {
    Entry::Kind kind;
    uint32_t number;
  };

  absl::Status AddChildren(size_t number) {
    const Id group(H5Oopen_by_addr(file_, group_addresses_[number]));
    std::vector<Link> links;
    const auto collect = [](hid_t, const char* name, const H5L_info_t* info, void* data) {
      static_cast<std::vector<Link>*>(data)->push_back(
          {name, info->type, info->type == H5L_TYPE_HARD ? info->u.address : info->u.val_size});
      return 0;
    };
    // A group that lists only some of its objects would make a dataset short, so it fails the whole file.
    if (!group.valid() || H5Literate(group.get(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &links) < 0) {
      return DataLoss(ExplainFailure());
    }
    if (links.size() > 1000) ShrinkMetadataCache(file_);
    // Objects are visited in the file's order, while the names stay as listed, which is usually sorted already.
    std::vector<std::pair<uint64_t, size_t>> visits;
    visits.reserve(links.size());
    for (const Link& link : links) {
      visits.emplace_back(link.type == H5L_TYPE_HARD ? link.address_or_size : HADDR_UNDEF, visits.size());
    }
    std::stable_sort(visits.begin(), visits.end());
    if (index_.arrays.empty()) index_.arrays.reserve(links.size());
    std::vector<std::optional<Target>> targets(links.size());
    for (const auto& [address, place] : visits) {
      driver_.NoteProgress();
      targets[place] = links[place].type == H5L_TYPE_HARD ? AddObject(address) : AddLink(group.get(), links[place]);
    }
    std::vector<Entry> children;
    children.reserve(links.size());
    for (size_t i = 0; i < links.size(); ++i) {
      if (targets[i]) children.push_back({std::move(links[i].name), targets[i]->kind, targets[i]->number});
    }
    links = std::vector<Link>();
    index_.groups[number].children = AddEntries(std::move(children));
    return absl::OkStatus();
  }

  // Nothing for a named type.
  std::optional<Target> AddObject(uint64_t address) {
    if (const auto seen = seen_.find(address); seen != seen_.end()) return seen->second;
    const Id object(H5Oopen_by_addr(file_, address));
    if (!object.valid()) return Target{Entry::Kind::kArray, arrays_.AddProblem(ExplainFailure())};
    const H5I_type_t type = H5Iget_type(object.get());
    if (type != H5I_GROUP && type != H5I_DATASET) return std::nullopt;
    H5O_info_t info{};
    H5Oget_info2(object.get(), &info, H5O_INFO_BASIC | H5O_INFO_NUM_ATTRS);
    const Slice attributes = info.num_attrs == 0 ? Slice() : AddAttributes(object.get());
    Target target{Entry::Kind::kGroup, static_cast<uint32_t>(index_.groups.size())};
    if (type == H5I_GROUP) {
      index_.groups.push_back({{}, attributes});
      group_addresses_.push_back(address);
    } else {
      target = {Entry::Kind::kArray, arrays_.AddDataset(object.get(), address)};
      index_.arrays[target.number].attributes = attributes;
    }
    if (type == H5I_GROUP || info.rc != 1) seen_.emplace(address, target);
    return target;
  }

  Target AddLink(hid_t group, const Link& link) {
    std::string value(std::min<uint64_t>(link.address_or_size, 1 << 20) + 1, '\0');
    const char* file = "";
    const char* path = value.c_str();
    const bool readable =
        (link.type == H5L_TYPE_SOFT || link.type == H5L_TYPE_EXTERNAL) &&
        H5Lget_val(group, link.name.c_str(), value.data(), value.size() - 1, H5P_DEFAULT) >= 0 &&
        (link.type == H5L_TYPE_SOFT || H5Lunpack_elink_val(value.data(), value.size() - 1, nullptr, &file, &path) >= 0);
    if (!readable) return {Entry::Kind::kArray, arrays_.AddProblem("it is a link of an unknown kind; leave it out")};
    index_.links.push_back({file, path});
    return {Entry::Kind::kLink, static_cast<uint32_t>(index_.links.size() - 1)};
  }

  Slice AddAttributes(hid_t object) {
    std::vector<std::string> names;
    const auto collect = [](hid_t, const char* name, const H5A_info_t*, void* data) {
      static_cast<std::vector<std::string>*>(data)->emplace_back(name);
      return 0;
    };
    std::vector<Entry> attributes;
    if (H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &names) < 0) {
      attributes.push_back({kUnlistedAttributes, Entry::Kind::kArray, arrays_.AddProblem(ExplainFailure())});
    }
    for (std::string& name : names) {
      driver_.NoteProgress();
      const Id attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
      const uint32_t number =
          attribute.valid() ? arrays_.AddAttribute(attribute.get()) : arrays_.AddProblem(ExplainFailure());
      attributes.push_back({std::move(name), Entry::Kind::kArray, number});
    }
    return AddEntries(std::move(attributes));
  }

  Slice AddEntries(std::vector<Entry> entries) {
    const auto by_name = [](const Entry& a, const Entry& b) { return a.name < b.name; };
    if (!std::is_sorted(entries.begin(), entries.end(), by_name)) std::sort(entries.begin(), entries.end(), by_name);
    const Slice slice{static_cast<uint32_t>(index_.entries.size()), static_cast<uint32_t>(entries.size())};
    index_.entries.insert(index_.entries.end(), std::make_move_iterator(entries.begin()),
                          std::make_move_iterator(entries.end()));
    return slice;
  }

  Driver& driver_;
  const hid_t file_;
  ArrayIndex& index_;
  ArrayIndexer arrays_;
  std::vector<uint64_t> group_addresses_;
  std::unordered_map<uint64_t, Target> seen_;
};

absl::StatusOr<ArrayIndex> OpenAndIndex(Driver& driver, const std::string& name, uint64_t file_size) {
  SF_ASSIGN_OR_RETURN(const Id file, driver.OpenFile(name));
  ShrinkMetadataCache(file.get());
  const Id properties(H5Fget_create_plist(file.get()));
  hsize_t user_block = 0;
  size_t address_size = 0;
  size_t length_size = 0;
  if (H5Pget_userblock(properties.get(), &user_block) < 0 ||
      H5Pget_sizes(properties.get(), &address_size, &length_size) < 0) {
    return DataLoss(ExplainFailure());
  }
  ArrayIndex index;
  index.heap_base = user_block;
  index.address_size = address_size;
  index.length_size = length_size;
  SF_RETURN_IF_ERROR(FileIndexer(driver, file.get(), file_size, index).Run());
  return index;
}

}  // namespace

absl::StatusOr<ArrayIndex> IndexFile(Driver& driver, const std::string& name, uint64_t file_size) {
  absl::StatusOr<ArrayIndex> index = OpenAndIndex(driver, name, file_size);
  if (!driver.saw_write_mark()) return index;
  if (!index.ok()) return DataLoss(BlameWriter(std::string(index.status().message())));
  for (Encoding& encoding : index->encodings) encoding.problem = BlameWriter(encoding.problem);
  return index;
}

}  // namespace shardfeed::server::hdf5
