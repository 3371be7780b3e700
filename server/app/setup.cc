#include "server/app/setup.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"
#include "server/base/machine.h"
#include "server/config/token_file.h"
#include "server/rpc/listen_address.h"
#include "server/view/selection.h"

namespace shardfeed::server {
namespace {

bool HasDataset(const Config& config, const std::string& name) {
  return std::any_of(config.datasets.begin(), config.datasets.end(),
                     [&](const auto& each) { return each.name == name; });
}

absl::Status AddPaths(const Flags& flags, Config& config) {
  if (flags.paths.empty()) {
    if (flags.name || !flags.fields.empty() || flags.options != FormatOptions()) {
      return InvalidArgument(
          "--name, --fields, --format and --dtype are for a PATH, but none is given; give one, or remove them");
    }
    if (!config.datasets.empty()) return absl::OkStatus();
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
  if (HasDataset(config, dataset.name)) {
    return InvalidArgument("the configuration has a dataset ", Quoted(dataset.name),
                           " too; give the PATHs another --name");
  }
  config.datasets.push_back(std::move(dataset));
  return absl::OkStatus();
}

absl::Status CheckSources(const Config& config) {
  for (const DatasetConfig& dataset : config.datasets) {
    if (dataset.name == kUnnamedMixture) {
      return InvalidArgument("the name ", Quoted(dataset.name), " is the daemon's own; give that dataset another");
    }
    for (const auto& [name, weight] : dataset.mixture.sources) {
      const auto is_it = [&source = name](const DatasetConfig& other) {
        return other.name == source && !other.is_mixture();
      };
      if (std::any_of(config.datasets.begin(), config.datasets.end(), is_it)) continue;
      return InvalidArgument("dataset ", Quoted(dataset.name), " mixes ", Quoted(name),
                             ", which is no dataset with files of its own; correct 'mix'");
    }
  }
  return absl::OkStatus();
}

absl::Status FitToRunning(const ServerSettings& running, Setup& setup) {
  ServerSettings& server = setup.config.server;
  if (server.tls_cert.has_value() != running.tls_cert.has_value() ||
      server.tls_client_ca.has_value() != running.tls_client_ca.has_value() ||
      server.tokens.has_value() != running.tokens.has_value()) {
    return FailedPrecondition("it turns tokens, TLS or client certificates on or off; restart the daemon for that");
  }
  const std::vector<std::string> fixed = server.KeepFixed(running);
  if (!fixed.empty()) {
    setup.warnings.push_back(absl::StrCat("a change of ", QuotedList(fixed), " takes effect at the next start"));
  }
  return absl::OkStatus();
}

void WarnOfMemory(Setup& setup) {
  constexpr uint64_t kOnTop = 150 << 20;
  const uint64_t memory = setup.config.server.Memory();
  if (SaturatingAdd(memory, kOnTop) <= UsableMemory()) return;
  setup.warnings.push_back(absl::StrCat("'memory' is ", FormatSize(memory), " and the daemon needs ",
                                        FormatSize(kOnTop), " more, but its machine or container allows ",
                                        FormatSize(UsableMemory()),
                                        ", so it may be killed; lower 'memory', or raise that limit"));
}

void WarnOfTokens(Setup& setup) {
  if (!setup.tokens) return;
  const ServerSettings& server = setup.config.server;
  if (!setup.tls && (IsBeyondLoopback(server.Listen()) || IsBeyondLoopback(server.metrics.value_or("")))) {
    setup.warnings.emplace_back("tokens and data cross the network unencrypted; set tls_cert and tls_key");
  }
  for (const Token& token : *setup.tokens) {
    for (const std::string& name : token.caller.datasets.value_or(std::set<std::string>())) {
      if (HasDataset(setup.config, name)) continue;
      setup.warnings.push_back(
          absl::StrCat("the token ", Quoted(token.caller.token), " allows ", Quoted(name), ", which is no dataset"));
    }
  }
}

absl::StatusOr<Tokens> LoadTokens(const ServerSettings& settings, FileWatch& watch,
                                  std::vector<std::string>& warnings) {
  if (!settings.tokens) return std::nullopt;
  watch.Add(*settings.tokens);
  return ReadTokenFile(*settings.tokens, warnings);
}

absl::StatusOr<std::optional<Tls>> LoadTls(const ServerSettings& settings, FileWatch& watch) {
  if (!settings.tls_cert) return std::nullopt;
  for (const auto& path : {settings.tls_cert, settings.tls_key, settings.tls_client_ca}) {
    if (path) watch.Add(*path);
  }
  return server::LoadTls(*settings.tls_cert, *settings.tls_key, settings.tls_client_ca);
}

}  // namespace

absl::StatusOr<Setup> LoadSetup(const Flags& flags, const ServerSettings* running, FileWatch& watch) {
  Setup setup;
  if (flags.config) {
    watch.Add(*flags.config);
    std::error_code ignored;
    if (running != nullptr && std::filesystem::is_fifo(*flags.config, ignored)) {
      return FailedPrecondition(Printable(*flags.config), ": a pipe can't be read again; give --config a file");
    }
    SF_ASSIGN_OR_RETURN(setup.config, ReadConfig(*flags.config));
  }
  if (setup.config.include) {
    watch.Add(*setup.config.include);
    SF_ASSIGN_OR_RETURN(const std::vector<std::string> files, TomlFilesIn(*setup.config.include));
    for (const std::string& file : files) watch.Add(file);
    for (const std::string& file : files) SF_RETURN_IF_ERROR(IncludeConfig(file, setup.config));
  }
  ServerSettings& server = setup.config.server;
  if (flags.lease) {
    server = {.memory = server.memory,
              .threads = server.threads,
              .cache_dir = server.cache_dir,
              .cache_size = server.cache_size};
  }
  server.Override(flags.server);
  if (running != nullptr) SF_RETURN_IF_ERROR(FitToRunning(*running, setup));
  SF_RETURN_IF_ERROR(server.Validate());
  SF_RETURN_IF_ERROR(AddPaths(flags, setup.config));
  SF_RETURN_IF_ERROR(CheckSources(setup.config));
  if (flags.tokenizer) {
    std::erase_if(setup.config.tokenizers, [](const TokenizerConfig& each) { return each.name == "default"; });
    setup.config.tokenizers.push_back({"default", *flags.tokenizer, std::filesystem::current_path()});
  }
  SF_ASSIGN_OR_RETURN(setup.tokens, LoadTokens(server, watch, setup.warnings));
  SF_ASSIGN_OR_RETURN(setup.tls, LoadTls(server, watch));
  WarnOfTokens(setup);
  WarnOfMemory(setup);
  return setup;
}

void RenewSecrets(Setup& setup, FileWatch& watch) {
  if (auto tokens = LoadTokens(setup.config.server, watch, setup.warnings); tokens.ok()) {
    setup.tokens = *std::move(tokens);
  }
  if (auto tls = LoadTls(setup.config.server, watch); tls.ok()) setup.tls = *std::move(tls);
}

}  // namespace shardfeed::server
