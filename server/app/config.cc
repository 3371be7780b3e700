#include "server/app/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <sstream>

#include "absl/strings/match.h"
#include "common/address.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

namespace fs = std::filesystem;

// Reads one value, or says what is wrong with it.
using Reader = std::function<absl::Status(const toml::node&)>;
using Keys = std::vector<std::pair<std::string, Reader>>;

// Marks an error that already has its line.
constexpr absl::StatusCode kPlaced = absl::StatusCode::kFailedPrecondition;

absl::Status AtLine(const toml::source_region& where, absl::string_view subject, const absl::Status& status) {
  if (status.ok() || status.code() == kPlaced) return status;
  return {kPlaced, absl::StrCat(where.begin.line, ": ", subject, subject.empty() ? "" : ": ", status.message())};
}

absl::Status Expected(absl::string_view what, const toml::node& node) {
  std::ostringstream type;
  type << node.type();
  return InvalidArgument("its value is ", node.is_array() || node.is_integer() ? "an " : "a ", type.str(), "; write ",
                         what);
}

// Visits the entries in the order in which they are written.
absl::Status ForEachEntry(const toml::node& node,
                          const std::function<absl::Status(const std::string&, const toml::node&)>& visit) {
  if (!node.is_table()) return Expected("a table", node);
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& [key, value] : *node.as_table()) entries.emplace_back(&key, &value);
  std::stable_sort(entries.begin(), entries.end(),
                   [](auto a, auto b) { return a.first->source().begin < b.first->source().begin; });
  for (const auto& [key, value] : entries) {
    const std::string name(key->str());
    SF_RETURN_IF_ERROR(AtLine(key->source(), Quoted(name), visit(name, *value)));
  }
  return absl::OkStatus();
}

absl::Status ReadTable(const toml::node& node, const Keys& keys) {
  return ForEachEntry(node, [&](const std::string& name, const toml::node& value) {
    std::vector<std::string> names;
    for (const auto& [known, read] : keys) {
      if (known == name) return read(value);
      names.push_back(known);
    }
    return InvalidArgument("unknown key; did you mean ", Quoted(NearestName(name, names)), "?");
  });
}

absl::Status Read(const toml::node& node, std::string& out) {
  if (!node.is_string()) return Expected("a string in quotes", node);
  out = node.as_string()->get();
  return out.find('\0') == std::string::npos ? absl::OkStatus()
                                             : InvalidArgument("it holds a null character; remove it");
}

absl::Status Read(const toml::node& node, bool& out) {
  if (!node.is_boolean()) return Expected("true or false", node);
  out = node.as_boolean()->get();
  return absl::OkStatus();
}

absl::Status Read(const toml::node& node, int64_t& out) {
  if (!node.is_integer()) return Expected("a whole number", node);
  out = node.as_integer()->get();
  return absl::OkStatus();
}

absl::Status Read(const toml::node& node, uint64_t& out) {
  int64_t number = 0;
  SF_RETURN_IF_ERROR(Read(node, number));
  out = number;
  return number >= 0 ? absl::OkStatus() : InvalidArgument(number, " is negative; write 0 or more");
}

absl::Status Read(const toml::node& node, double& out) {
  if (!node.is_number()) return Expected("a number", node);
  out = node.value_or(0.0);
  return absl::OkStatus();
}

template <typename T>
absl::Status Read(const toml::node& node, std::optional<T>& out) {
  return Read(node, out.emplace());
}

// One item may stand without brackets.
template <typename T>
absl::Status Read(const toml::node& node, std::vector<T>& out) {
  if (!node.is_array()) return Read(node, out.emplace_back());
  for (const toml::node& item : *node.as_array()) SF_RETURN_IF_ERROR(Read(item, out.emplace_back()));
  return out.empty() ? InvalidArgument("the list is empty; fill it or remove the key") : absl::OkStatus();
}

template <typename T>
Reader Into(T& out) {
  return [&out](const toml::node& node) { return Read(node, out); };
}

// `parse` turns a string into a StatusOr.
template <typename T, typename Parse>
Reader Parsed(T& out, Parse parse) {
  return [&out, parse](const toml::node& node) {
    std::string text;
    SF_RETURN_IF_ERROR(Read(node, text));
    SF_ASSIGN_OR_RETURN(out, parse(text));
    return absl::OkStatus();
  };
}

template <typename T>
Reader Size(T& out) {
  return [&out](const toml::node& node) {
    if (!node.is_string() && !node.is_integer()) return Expected("a size in quotes, such as \"512M\"", node);
    return node.is_integer() ? Read(node, out) : Parsed(out, ParseSize)(node);
  };
}

std::string ExpandHome(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && absl::StartsWith(path, "~/") ? home + path.substr(1) : path;
}

Reader Paths(std::vector<std::string>& out) {
  return [&out](const toml::node& node) {
    SF_RETURN_IF_ERROR(Read(node, out));
    std::transform(out.begin(), out.end(), out.begin(), ExpandHome);
    return absl::OkStatus();
  };
}

absl::Status ReadFields(const toml::node& node, std::vector<FieldConfig>& fields) {
  if (!node.is_table()) {
    std::vector<std::string> paths;
    SF_RETURN_IF_ERROR(Read(node, paths));
    for (const std::string& path : paths) fields.push_back(FieldAt(path));
    return absl::OkStatus();
  }
  return ForEachEntry(node, [&](const std::string& name, const toml::node& value) {
    FieldConfig& field = fields.emplace_back(FieldConfig{.name = name});
    if (value.is_string()) return Read(value, field.path);
    return ReadTable(value, {{"path", Into(field.path)},
                             {"files", Paths(field.files)},
                             {"attribute", Into(field.attribute)},
                             {"axis", Into(field.axis)},
                             {"ragged", Into(field.ragged)},
                             {"per_object", Into(field.per_object)},
                             {"unpack", Into(field.unpack)},
                             {"mixed_labels", Into(field.mixed_labels)},
                             {"offsets", Into(field.offsets)},
                             {"lengths", Into(field.lengths)},
                             {"offset", Into(field.window_offset)},
                             {"length", Into(field.window_length)}});
  });
}

absl::Status ReadSubset(const toml::node& node, SubsetConfig& subset) {
  const auto read_fraction = [&](const toml::node& value) {
    std::vector<double> bounds;
    SF_RETURN_IF_ERROR(Read(value, bounds));
    subset.fraction = {bounds.size() == 1 ? 0 : bounds[0], bounds.back()};
    return bounds.size() <= 2 ? absl::OkStatus() : InvalidArgument("it has over two numbers; write 0.1 or [0.1, 0.2]");
  };
  return ReadTable(
      node, {{"list", Into(subset.list)},
             {"file", Parsed(subset.file,
                             [](const std::string& path) { return absl::StatusOr<std::string>(ExpandHome(path)); })},
             {"fraction", read_fraction},
             {"seed", Into(subset.seed)},
             {"except", Into(subset.except)}});
}

absl::Status ReadDataset(const toml::node& node, DatasetConfig& dataset) {
  const auto read_window = [&](const toml::node& value) {
    Window& window = dataset.window;
    return ReadTable(value, {{"length", Into(window.length)},
                             {"stride", Into(window.stride)},
                             {"step", Into(window.step)},
                             {"pad_before", Into(window.pad_before)},
                             {"pad_after", Into(window.pad_after)},
                             {"across_files", Into(dataset.across_files)}});
  };
  const auto read_subsets = [&](const toml::node& value) {
    return ForEachEntry(value, [&](const std::string& name, const toml::node& subset) {
      return ReadSubset(subset, dataset.subsets[name]);
    });
  };
  if (!node.is_table()) {
    return InvalidArgument("it stands directly under [dataset]; give the dataset a name, as in [dataset.train]");
  }
  SF_RETURN_IF_ERROR(
      ReadTable(node, {{"files", Paths(dataset.files)},
                       {"layout", Parsed(dataset.layout, ParseLayout)},
                       {"objects", Into(dataset.objects)},
                       {"fields", [&](const toml::node& value) { return ReadFields(value, dataset.fields); }},
                       {"window", read_window},
                       {"subsets", read_subsets},
                       {"allow_folders", Paths(dataset.allow_folders)},
                       {"shuffle", Parsed(dataset.shuffle.shuffle, ParseShuffle)},
                       {"shuffle_bytes", Size(dataset.shuffle.shuffle_bytes)},
                       {"lanes", Into(dataset.shuffle.lanes)}}));
  return dataset.Validate();
}

absl::Status ReadRoot(const toml::table& root, const fs::path& folder, Config& config) {
  const auto parse_address = [](const std::string& text) -> absl::StatusOr<std::string> {
    SF_RETURN_IF_ERROR(ParseAddress(text).status());
    return text;
  };
  const auto parse_folder = [&](const std::string& text) {
    return absl::StatusOr<fs::path>(folder / ExpandHome(text));
  };
  const auto read_server = [&](const toml::node& node) {
    return ReadTable(node, {{"listen", Parsed(config.listen, parse_address)},
                            {"memory", Size(config.memory)},
                            {"cache_dir", Parsed(config.cache_dir, parse_folder)}});
  };
  const auto read_datasets = [&](const toml::node& node) {
    return ForEachEntry(node, [&](const std::string& name, const toml::node& value) {
      return ReadDataset(value, config.datasets.emplace_back(DatasetConfig{.name = name, .folder = folder}));
    });
  };
  return ReadTable(root, {{"server", read_server}, {"dataset", read_datasets}});
}

}  // namespace

absl::StatusOr<Config> ReadConfig(const fs::path& path) {
  constexpr size_t kLargest = 16 << 20;
  const std::string name = Printable(path.string());
  std::string text(kLargest, '\0');
  std::ifstream file(path, std::ios::binary);
  text.resize(file.read(text.data(), kLargest).gcount());
  if (text.size() == kLargest || absl::StartsWith(text, "\x89HDF")) {
    return InvalidArgument(name, ": this is not a configuration file; give data as a PATH, without --config");
  }
  if (!file.eof()) return NotFound(name, ": ", ErrnoText(errno), "; give --config a TOML file");
  if (absl::StartsWith(text, "\xFF\xFE") || absl::StartsWith(text, "\xFE\xFF")) {
    return InvalidArgument(name, ": the file is in UTF-16; save it as UTF-8");
  }
  Config config;
  absl::Status status;
  try {
    status = ReadRoot(toml::parse(text), fs::absolute(path).parent_path(), config);
  } catch (const toml::parse_error& error) {
    status = AtLine(error.source(), "",
                    InvalidArgument(Printable(std::string(error.description())), "; write it as TOML, in UTF-8"));
  }
  if (!status.ok()) return InvalidArgument(name, ":", status.message());
  return config;
}

}  // namespace shardfeed::server
