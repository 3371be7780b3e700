#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "common/address.h"
#include "common/command_line.h"
#include "common/status.h"
#include "server/app/config.h"
#include "server/app/inspect.h"
#include "server/app/lease.h"
#include "server/app/serve.h"
#include "server/base/machine.h"
#include "server/format/hdf5/helper_main.h"
#include "server/format/helper_protocol.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kDefaultCacheSize = uint64_t{20} << 30;

struct Flags {
  std::vector<std::string> paths;
  std::optional<std::string> name;
  std::vector<std::string> fields;
  FormatOptions options;
  std::optional<std::string> config;
  std::optional<std::string> listen;
  std::optional<uint64_t> memory;
  std::optional<std::string> cache_dir;
  std::optional<uint64_t> cache_size;
  bool list_all = false;
  std::optional<std::string> lease;
  bool is_shared = false;
};

void AddDatasetFlags(CLI::App& app, Flags& flags) {
  app.add_option("PATH", flags.paths, "Files, folders, globs or URLs, served as one dataset")->type_name("");
  app.add_option("--name", flags.name, "The name of that dataset [default]")->type_name("NAME");
  app.add_option("--fields", flags.fields,
                 "The arrays or columns to serve as rows, by their paths [the top-level ones]")
      ->type_name("A,B")
      ->delimiter(',')
      ->allow_extra_args(false);
  AddParsed(app, "--format", "NAME", flags.options.format, ParseFormat,
            "hdf5, npy, raw, jsonl, csv, tsv or lines [by the files' names]");
  AddParsed(app, "--dtype", "TYPE", flags.options.dtype, ParseStoredType,
            "The type of a raw file's numbers, such as uint16");
}

void AddCacheFlag(CLI::App& app, Flags& flags) {
  app.add_option("--cache-dir", flags.cache_dir, "Where indexes and remote data are kept [~/.cache/shardfeed]")
      ->type_name("DIR");
  AddParsed(app, "--cache-size", "SIZE", flags.cache_size, ParseSize,
            "The most remote or expanded data to keep there [20G]");
}

// The configuration file's settings, with the flags' over them.
absl::StatusOr<Config> Configure(const Flags& flags) {
  Config config;
  if (flags.config) {
    SF_ASSIGN_OR_RETURN(config, ReadConfig(*flags.config));
  }
  if (flags.listen) config.listen = flags.listen;
  if (flags.memory) config.memory = flags.memory;
  if (flags.cache_dir) config.cache_dir = flags.cache_dir->empty() ? "" : std::filesystem::absolute(*flags.cache_dir);
  if (flags.cache_size) config.cache_size = flags.cache_size;
  if (config.memory == 0) return InvalidArgument("--memory is 0; give a size such as 4G");
  if (flags.paths.empty()) {
    if (flags.name || !flags.fields.empty() || flags.options != FormatOptions()) {
      return InvalidArgument(
          "--name, --fields, --format and --dtype are for a PATH, but none is given; give one, or remove them");
    }
    if (!config.datasets.empty()) return config;
    if (flags.config) {
      return InvalidArgument(Printable(*flags.config),
                             ": it declares no dataset; add a [dataset.NAME] table with 'files'");
    }
    return InvalidArgument("there is nothing to serve; give a PATH or --config FILE, or see --help");
  }
  DatasetConfig dataset{.name = flags.name.value_or("default"),
                        .folder = std::filesystem::current_path(),
                        .patterns = {flags.paths},
                        .options = flags.options};
  for (const std::string& path : flags.fields) dataset.fields.push_back(FieldAt(path));
  if (!flags.fields.empty()) dataset.layout = LayoutKind::kRows;
  SF_RETURN_IF_ERROR(dataset.Validate());
  if (std::any_of(config.datasets.begin(), config.datasets.end(),
                  [&](const auto& other) { return other.name == dataset.name; })) {
    return InvalidArgument("the configuration has a dataset ", Quoted(dataset.name),
                           " too; give the PATHs another --name");
  }
  config.datasets.push_back(std::move(dataset));
  return config;
}

absl::Status PrepareToServe(const Flags& flags) {
  signal(SIGPIPE, SIG_IGN);
  BlockStopSignals();
  if (flags.is_shared) SF_RETURN_IF_ERROR(LeaveStartingRank());
  return flags.lease ? EndWithLastUser(*flags.lease) : absl::OkStatus();
}

int Main(int argc, char** argv) {
  NameProcess("shardfeed-server");
  if (argc == 2 && argv[1] == kHelperArgument) hdf5::RunHelper();
  setenv("GRPC_VERBOSITY", "NONE", 0);  // Its log would add lines to an error that already has its one.
  Flags flags;
  CLI::App app("Streams batches from HDF5, numpy and text files to the ranks of training jobs.", "shardfeed-server");
  AddDatasetFlags(app, flags);
  app.add_option("--config", flags.config, "A TOML file of datasets and settings")->type_name("FILE");
  app.add_option("--listen", flags.listen,
                 absl::StrCat("HOST:PORT or unix:PATH; port 0 picks one [", kDefaultAddress, "]"))
      ->type_name("ADDRESS");
  AddParsed(app, "--memory", "SIZE", flags.memory, ParseSize,
            "For the cache and batches, such as 4G [a quarter of the machine's]");
  AddCacheFlag(app, flags);
  // Hidden, being for shardfeed.serve() alone.
  app.add_flag("--lease-shared", flags.is_shared)->needs(app.add_option("--lease", flags.lease)->group(""))->group("");
  app.require_subcommand(0, 1);

  CLI::App& inspect = *app.add_subcommand("inspect", "Print what files hold, and a configuration that serves them");
  AddDatasetFlags(inspect, flags);
  inspect.get_option("PATH")->required();
  inspect.add_flag("--all", flags.list_all, "List every array, however many");
  AddCacheFlag(inspect, flags);

  CLI::App& check = *app.add_subcommand("check", "Open every dataset of a configuration, and report on each");
  check.add_option("--config", flags.config, "The TOML file")->type_name("FILE")->required();
  AddCacheFlag(check, flags);
  if (const std::optional<int> code = ParseCommandLine(app, argc, argv)) return *code;

  const auto on_failure = [&](const absl::Status& status) {
    if (flags.lease) std::cout << "failed with code " << status.raw_code() << std::endl;
    PrintError(status);
  };
  const bool serves = !inspect.parsed() && !check.parsed();
  const absl::StatusOr<Config> config = Configure(flags);
  if (const absl::Status status = config.ok() && serves ? PrepareToServe(flags) : config.status(); !status.ok()) {
    on_failure(status);
    return 1;
  }
  signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then one more way for the cache folder to be full.
  signal(SIGCHLD, SIG_DFL);  // If it were ignored, a helper's fate could not be learnt.
  const uint64_t memory = config->memory.value_or(UsableMemory() / 4);
  Indexing indexing(config->cache_dir.value_or(DefaultCacheFolder()), config->cache_size.value_or(kDefaultCacheSize),
                    memory);
  if (serves) {
    Serve(config->datasets, {config->listen.value_or(kDefaultAddress), memory, on_failure}, indexing);
  }
  if (check.parsed()) return Check(config->datasets, indexing) ? 0 : 1;
  const absl::Status status = Inspect(config->datasets.back(), flags.list_all, indexing, std::cout);
  if (!status.ok()) PrintError(status);
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace shardfeed::server

int main(int argc, char** argv) {
  try {
    return shardfeed::server::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "shardfeed-server: " << error.what() << "\n";
    return 1;
  }
}
