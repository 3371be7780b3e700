// The one table of a stream's options, for the command line and for Python's keywords alike.
#ifndef SHARDFEED_CLIENT_CLI_OPTIONS_H_
#define SHARDFEED_CLIENT_CLI_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "common/command_line.h"
#include "shardfeed/client.h"

namespace shardfeed {

absl::StatusOr<std::chrono::milliseconds> ParseSeconds(const std::string& text);
absl::StatusOr<std::vector<uint64_t>> ParseIds(const std::string& text);

// A subcommand that talks to a daemon.
CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& help, ClientOptions& client);

// With the dataset. If `only` is not empty, it is the one flag to add.
void AddViewFlags(CLI::App& command, StreamOptions& stream, absl::string_view only = "");

// Both return their flags, none of which goes with --ids.
std::vector<CLI::Option*> AddOrderFlags(CLI::App& command, ClientOptions& client, StreamOptions& stream);
std::vector<CLI::Option*> AddBatchingFlags(CLI::App& command, StreamOptions& stream);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_OPTIONS_H_
