#include "server/config/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "common/order_names.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/config/file_keys.h"
#include "server/config/toml_readers.h"

namespace shardfeed::server {
namespace {

namespace fs = std::filesystem;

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
    return ReadTable(value,
                     {{"path", Into(field.path)},
                      {"default", [&](const toml::node& given) { return ReadDefault(given, field.default_value); }},
                      {"attribute", Into(field.attribute)},
                      {"axis", Into(field.axis)},
                      {"ragged", Into(field.ragged)},
                      {"per_object", Into(field.per_object)},
                      {"unpack", Into(field.unpack)},
                      {"stack", Into(field.stack)},
                      {"channel_axis", Into(field.channel_axis)},
                      {"mixed_labels", Into(field.mixed_labels)},
                      {"offsets", Into(field.offsets)},
                      {"lengths", Into(field.lengths)},
                      {"offset", Into(field.window_offset)},
                      {"length", Into(field.window_length)}},
                     FileKeys(field.patterns, field.options));
  });
}

absl::Status ReadCoordinate(const toml::node& node, CoordinateChoice::Value& value) {
  if (node.is_number()) return Read(node, value.emplace<double>());
  std::ostringstream date;
  if (node.is_date()) date << *node.as_date();
  if (node.is_date_time()) date << *node.as_date_time();
  value = date.str();
  return date.str().empty() ? Read(node, std::get<std::string>(value)) : absl::OkStatus();
}

absl::Status ReadChoice(const toml::node& node, CoordinateChoice& choice) {
  const auto bound = [](std::optional<CoordinateChoice::Value>& out) {
    return [&out](const toml::node& value) { return ReadCoordinate(value, out.emplace()); };
  };
  if (node.is_table()) {
    SF_RETURN_IF_ERROR(ReadTable(node, {{"from", bound(choice.from)}, {"to", bound(choice.to)}}));
  } else if (node.is_array()) {
    for (const toml::node& item : *node.as_array()) {
      SF_RETURN_IF_ERROR(ReadCoordinate(item, choice.values.emplace_back()));
    }
  } else {
    SF_RETURN_IF_ERROR(ReadCoordinate(node, choice.values.emplace_back()));
  }
  return choice == CoordinateChoice() ? InvalidArgument("it is empty; list values, or give 'from' and 'to'")
                                      : absl::OkStatus();
}

absl::Status ReadSubset(const toml::node& node, SubsetConfig& subset) {
  const auto stretch = [](std::optional<std::pair<double, double>>& out) {
    return [&out](const toml::node& value) {
      std::vector<double> bounds;
      SF_RETURN_IF_ERROR(Read(value, bounds));
      out = {bounds.size() == 1 ? 0 : bounds[0], bounds.back()};
      return bounds.size() <= 2 ? absl::OkStatus()
                                : InvalidArgument("it has over two numbers; write 0.1 or [0.1, 0.2]");
    };
  };
  return ReadTable(
      node, {{"list", Into(subset.list)},
             {"file", Parsed(subset.file,
                             [](const std::string& path) { return absl::StatusOr<std::string>(ExpandHome(path)); })},
             {"fraction", stretch(subset.fraction)},
             {"share", stretch(subset.share)},
             {"by_file", Into(subset.by_file)},
             {"by_field", Into(subset.by_field)},
             {"where", Into(subset.where)},
             {"period", [&](const toml::node& value) { return ReadChoice(value, subset.period.emplace()); }},
             {"seed", Into(subset.seed)},
             {"except", Into(subset.except)}});
}

absl::Status ReadMix(const toml::node& node, Mixture& mixture) {
  if (node.is_table()) {
    SF_RETURN_IF_ERROR(ForEachEntry(
        node, [&](const std::string& name, const toml::node& weight) { return Read(weight, mixture.sources[name]); }));
    return mixture.sources.empty() ? InvalidArgument("it is empty; give each source and its weight") : absl::OkStatus();
  }
  std::vector<std::string> names;
  SF_RETURN_IF_ERROR(Read(node, names));
  for (const std::string& name : names) {
    if (!mixture.sources.try_emplace(name).second) {
      return InvalidArgument(Quoted(name), " is listed twice; list it once");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadPhase(const toml::node& node, Phase& phase) {
  std::optional<Phase> start;
  const auto read_start = [&](const toml::node& value) {
    if (value.is_string()) return Parsed(start, ParsePhaseStart)(value);
    if (!value.is_floating_point()) return Read(value, start.emplace().start);
    SF_ASSIGN_OR_RETURN(start, ParsePhaseStart(absl::StrFormat("%.17g", value.as_floating_point()->get())));
    return absl::OkStatus();
  };
  const auto read_mix = [&](const toml::node& value) {
    return ForEachEntry(
        value, [&](const std::string& name, const toml::node& weight) { return Read(weight, phase.mix[name]); });
  };
  SF_RETURN_IF_ERROR(ReadTable(node, {{"start", read_start}, {"mix", read_mix}}));
  if (!start) return InvalidArgument("a phase has no 'start'; give it one");
  std::tie(phase.start, phase.unit) = std::tie(start->start, start->unit);
  return absl::OkStatus();
}

absl::Status ReadPhases(const toml::node& node, std::vector<Phase>& phases) {
  if (!node.is_array()) return ReadPhase(node, phases.emplace_back());
  for (const toml::node& item : *node.as_array()) SF_RETURN_IF_ERROR(ReadPhase(item, phases.emplace_back()));
  return absl::OkStatus();
}

absl::Status ReadDataset(const toml::node& node, DatasetConfig& dataset) {
  const auto read_window = [&](const toml::node& value) {
    Window& window = dataset.window;
    const auto read_axis = [&](const toml::node& given) {
      uint64_t axis = 0;
      SF_RETURN_IF_ERROR(Read(given, axis));
      dataset.has_trajectories = axis == 1;
      return axis <= 1 ? absl::OkStatus()
                       : InvalidArgument("it is ", axis, "; give 0, or 1 for [trajectory, time, ...]");
    };
    return ReadTable(value, {{"axis", read_axis},
                             {"length", Into(window.length)},
                             {"stride", Into(window.stride)},
                             {"step", Into(window.step)},
                             {"pad_before", Into(window.pad_before)},
                             {"pad_after", Into(window.pad_after)},
                             {"across_files", Into(dataset.across_files)}});
  };
  const auto read_select = [&](const toml::node& value) {
    return ForEachEntry(value, [&](const std::string& name, const toml::node& choice) {
      return ReadChoice(choice, dataset.select[name]);
    });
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
      ReadTable(node,
                {{"remote", [&](const toml::node& value) { return ReadRemote(value, dataset.folder, dataset.remote); }},
                 {"layout", Parsed(dataset.layout, ParseLayout)},
                 {"objects", Into(dataset.objects)},
                 {"fields", [&](const toml::node& value) { return ReadFields(value, dataset.fields); }},
                 {"window", read_window},
                 {"select", read_select},
                 {"time", Into(dataset.time)},
                 {"max_time_step", Into(dataset.max_time_step)},
                 {"conventions", Into(dataset.conventions)},
                 {"subsets", read_subsets},
                 {"rescan_seconds", Into(dataset.rescan_seconds)},
                 {"allow_folders", Paths(dataset.allow_folders)},
                 {"shuffle", Parsed(dataset.shuffle.shuffle, ParseShuffle)},
                 {"shuffle_bytes", Size(dataset.shuffle.shuffle_bytes)},
                 {"lanes", Into(dataset.shuffle.lanes)},
                 {"shuffle_files", Into(dataset.shuffle.shuffle_files)},
                 {"mix", [&](const toml::node& value) { return ReadMix(value, dataset.mixture); }},
                 {"mix_by", Parsed(dataset.mixture.mix_by, ParseMixBy)},
                 {"phases", [&](const toml::node& value) { return ReadPhases(value, dataset.mixture.phases); }},
                 {"temperature", Into(dataset.mixture.temperature)},
                 {"epoch_samples", Into(dataset.mixture.epoch_samples)}},
                FileKeys(dataset.patterns, dataset.options)));
  return dataset.Validate();
}

absl::Status ReadTokenizer(const toml::node& node, TokenizerConfig& tokenizer) {
  if (!node.is_table()) {
    return InvalidArgument(
        "it stands directly under [tokenizer]; give the tokenizer a name, as in [tokenizer.default]");
  }
  SF_RETURN_IF_ERROR(ReadTable(
      node, {{"from", Into(tokenizer.from)}, {"chat_template", PathFrom(tokenizer.folder, tokenizer.chat_template)}}));
  return tokenizer.from.empty() ? InvalidArgument("it has no 'from'; name a model on the Hub, a folder or a file")
                                : absl::OkStatus();
}

absl::Status ReadLimits(const toml::node& node, LimitSettings& limits) {
  Keys keys;
  for (const LimitKey& key : kLimitKeys) {
    keys.emplace_back(key.name, [&](const toml::node& value) {
      uint64_t& limit = limits[key.name];
      SF_RETURN_IF_ERROR(key.is_size ? Size(limit)(value) : Read(value, limit));
      return limit > 0 ? absl::OkStatus() : InvalidArgument("it is 0, which allows nothing; raise it");
    });
  }
  return ReadTable(node, std::move(keys));
}

absl::Status ReadRoot(const toml::table& root, const fs::path& folder, Config& config) {
  const auto read_server = [&](const toml::node& node) {
    ServerSettings& server = config.server;
    return ReadTable(node, {{"listen", Parsed(server.listen, ParseListenAddress)},
                            {"metrics", Parsed(server.metrics, ParseMetricsAddress)},
                            {"memory", Size(server.memory)},
                            {"threads", Into(server.threads)},
                            {"cache_dir", PathFrom(folder, server.cache_dir)},
                            {"cache_size", Size(server.cache_size)},
                            {"log_format", Parsed(server.log_format, ParseLogFormat)},
                            {"client_timeout_seconds", Into(server.client_timeout_seconds)},
                            {"drain_seconds", Into(server.drain_seconds)},
                            {"tokens", PathFrom(folder, server.tokens)},
                            {"tls_cert", PathFrom(folder, server.tls_cert)},
                            {"tls_key", PathFrom(folder, server.tls_key)},
                            {"tls_client_ca", PathFrom(folder, server.tls_client_ca)},
                            {"insecure", Into(server.insecure)},
                            {"include", PathFrom(folder, config.include)}});
  };
  const auto read_tokenizers = [&](const toml::node& node) {
    return ForEachEntry(node, [&](const std::string& name, const toml::node& value) {
      return ReadTokenizer(value, config.tokenizers.emplace_back(TokenizerConfig{.name = name, .folder = folder}));
    });
  };
  const auto read_datasets = [&](const toml::node& node) {
    return ForEachEntry(node, [&](const std::string& name, const toml::node& value) {
      return ReadDataset(value, config.datasets.emplace_back(DatasetConfig{.name = name, .folder = folder}));
    });
  };
  return ReadTable(root, {{"server", read_server},
                          {"limits", [&](const toml::node& node) { return ReadLimits(node, config.limits); }},
                          {"tokenizer", read_tokenizers},
                          {"dataset", read_datasets}});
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

absl::Status IncludeConfig(const fs::path& path, Config& config) {
  SF_ASSIGN_OR_RETURN(const Config part, ReadConfig(path));
  const std::string name = Printable(path.string());
  if (part.server != ServerSettings() || !part.limits.empty() || part.include) {
    return InvalidArgument(name, ": an included file has only datasets and tokenizers; move the rest to the main one");
  }
  const auto add = [&](const char* kind, const auto& added, auto& all) {
    for (const auto& each : added) {
      if (std::ranges::any_of(all, [&](const auto& other) { return other.name == each.name; })) {
        return InvalidArgument(name, ": another file has a ", kind, " ", Quoted(each.name), " too; rename one of them");
      }
      all.push_back(each);
    }
    return absl::OkStatus();
  };
  SF_RETURN_IF_ERROR(add("dataset", part.datasets, config.datasets));
  return add("tokenizer", part.tokenizers, config.tokenizers);
}

}  // namespace shardfeed::server
