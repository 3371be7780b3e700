#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "common/address.h"
#include "common/command_line.h"
#include "common/status.h"
#include "server/app/lease.h"
#include "server/app/reload_requests.h"
#include "server/app/serve.h"
#include "server/app/systemd.h"
#include "server/format/formats.h"
#include "server/inspection/catalog_report.h"
#include "server/inspection/deep_check.h"
#include "server/inspection/inspect.h"

namespace shardfeed::server {
namespace {

void AddDatasetFlags(CLI::App& app, Flags& flags) {
  app.add_option("PATH", flags.paths, "Files, folders, globs or URLs, served as one dataset")->type_name("");
  app.add_option("--name", flags.name, "The name of that dataset [default]")->type_name("NAME");
  app.add_option("--fields", flags.fields,
                 "The arrays or columns to serve as rows, by their paths [the top-level ones]")
      ->type_name("A,B")
      ->delimiter(',')
      ->allow_extra_args(false);
  AddParsed(app, "--format", "NAME", flags.options.format, ParseFormat,
            "One of " + FormatNames() + " [by the files' names]");
  AddParsed(app, "--dtype", "TYPE", flags.options.dtype, ParseStoredType,
            "The type of a raw file's numbers, such as uint16");
}

void AddCacheFlags(CLI::App& app, ServerSettings& server) {
  app.add_option("--cache-dir", server.cache_dir, "Where indexes and remote data are kept [~/.cache/shardfeed]")
      ->type_name("DIR");
  AddParsed(app, "--cache-size", "SIZE", server.cache_size, ParseSize,
            "The most remote or expanded data to keep there [20G]");
}

void AddServerFlags(CLI::App& app, Flags& flags) {
  ServerSettings& server = flags.server;
  const auto file = [&](const std::string& name, std::optional<std::string>& out, const std::string& help) {
    const auto parse = [](const std::string& path) -> absl::StatusOr<std::string> {
      if (path.empty()) return InvalidArgument("it is empty; name a file");
      return path;
    };
    return AddParsed(app, name, "FILE", out, parse, help);
  };
  file("--config", flags.config, "A TOML file of datasets and settings");
  file("--tokenizer", flags.tokenizer, "The tokenizer 'default': a model on the Hub, a folder or a file")
      ->type_name("NAME_OR_PATH");
  AddParsed(app, "--listen", "ADDRESS", server.listen, ParseListenAddress,
            absl::StrCat("HOST:PORT or unix:PATH; port 0 picks one [", kDefaultAddress, "]"));
  AddParsed(app, "--memory", "SIZE", server.memory, ParseSize,
            "For the cache and batches, such as 4G [a quarter of the machine's or cgroup's]");
  AddCacheFlags(app, server);
  for (CLI::Option* flag : {
           AddParsed(app, "--threads", "N", server.threads, ParseCount,
                     "For decoding [the machine's or cgroup's cores]"),
           file("--tokens", server.tokens, "Serve only clients with one of these bearer tokens"),
           file("--tls-cert", server.tls_cert, "The daemon's certificate chain, in PEM"),
           file("--tls-key", server.tls_key, "Its private key"),
           file("--tls-client-ca", server.tls_client_ca,
                "Serve only clients with a certificate from these authorities"),
           app.add_flag_callback(
               "--insecure", [&server] { server.insecure = true; }, "Serve other hosts with no authentication"),
           AddParsed(app, "--metrics", "ADDRESS", server.metrics, ParseMetricsAddress,
                     "HOST:PORT for the status page, /metrics, /healthz and /readyz"),
           AddParsed(app, "--log-format", "NAME", server.log_format, ParseLogFormat, "text or json [text]"),
           AddParsed(app, "--client-timeout-seconds", "N", server.client_timeout_seconds, ParseCount,
                     "Until a silent client is dropped [90]"),
           AddParsed(app, "--drain-seconds", "N", server.drain_seconds, ParseCount,
                     "How long to report not ready after SIGTERM [0]"),
       }) {
    flag->group("As a shared service");
  }
}

absl::Status PrepareToServe(const Flags& flags, bool is_shared) {
  signal(SIGPIPE, SIG_IGN);
  BlockSignals();
  if (is_shared) SF_RETURN_IF_ERROR(LeaveStartingRank());
  return flags.lease ? EndWithLastUser(*flags.lease) : absl::OkStatus();
}

int Main(int argc, char** argv) {
  NameProcess("shardfeed-server");
  for (const Format* format : AllFormats()) {
    if (argc == 2 && argv[1] == HelperArgument(format->name())) format->RunHelper();
  }
  setenv("GRPC_VERBOSITY", "NONE", 0);  // Its log would add lines to an error that already has its one.
  Flags flags;
  bool is_shared = false;
  bool list_all = false;
  bool is_deep = false;
  CLI::App app("Streams batches from data files to the ranks of training jobs.", "shardfeed-server");
  AddDatasetFlags(app, flags);
  AddServerFlags(app, flags);
  // Hidden, being for shardfeed.serve() alone.
  app.add_flag("--lease-shared", is_shared)->needs(app.add_option("--lease", flags.lease)->group(""))->group("");
  std::optional<pid_t> to_reload;  // Likewise, for the systemd unit.
  app.add_option("--reload-process", to_reload)->check(CLI::PositiveNumber)->group("");
  app.require_subcommand(0, 1);

  CLI::App& inspect = *app.add_subcommand("inspect", "Print what files hold, and a configuration that serves them");
  AddDatasetFlags(inspect, flags);
  inspect.get_option("PATH")->required();
  inspect.add_flag("--all", list_all, "List every array, however many");
  AddCacheFlags(inspect, flags.server);

  CLI::App& check =
      *app.add_subcommand("check", "Check a configuration, its tokens and certificates, and open every dataset");
  check.add_flag("--deep", is_deep, "Also read every sample, and list what is bad");
  AddDatasetFlags(check, flags);
  AddServerFlags(check, flags);
  if (const std::optional<int> code = ParseCommandLine(app, argc, argv)) return *code;

  if (to_reload) {
    const absl::Status status = ReloadBySignal(*to_reload);
    if (!status.ok()) PrintError(status);
    return status.ok() ? 0 : 1;
  }

  const bool serves = !inspect.parsed() && !check.parsed();
  FileWatch watch;
  absl::StatusOr<Setup> setup = LoadSetup(flags, nullptr, watch);
  const LogFormat log_format = (setup.ok() ? setup->config.server : flags.server).log_format.value_or(LogFormat::kText);
  SetLogFormat(log_format);
  const auto on_failure = [&](const absl::Status& status) {
    if (flags.lease) std::cout << "failed with code " << status.raw_code() << std::endl;
    serves&& log_format == LogFormat::kJson ? LogError(status.message()) : PrintError(status);
  };
  if (const absl::Status status = setup.ok() && serves ? PrepareToServe(flags, is_shared) : setup.status();
      !status.ok()) {
    on_failure(status);
    return serves ? CodeOfFailedStart() : 1;
  }
  signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then one more way for the cache folder to be full.
  signal(SIGCHLD, SIG_DFL);  // If it were ignored, a helper's fate could not be learnt.
  const Config& config = setup->config;
  Indexing indexing(config.server);
  if (serves) Serve(flags, *std::move(setup), std::move(watch), indexing, on_failure);
  if (check.parsed()) {
    for (const std::string& warning : setup->warnings) std::cout << "warning: " << warning << "\n";
    const Catalog catalog(config.datasets, indexing.store, indexing.threads);
    const absl::Status tokenizers = indexing.encoders->Apply(config.tokenizers);
    if (!tokenizers.ok()) PrintError(tokenizers);
    const bool all_open = PrintCheck(catalog) && tokenizers.ok();
    return (!is_deep || PrintDeepCheck(config, catalog, indexing)) && all_open ? 0 : 1;
  }
  const absl::Status status = Inspect(config.datasets.back(), list_all, indexing, std::cout);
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
