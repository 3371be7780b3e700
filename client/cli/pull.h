// The commands that receive samples.
#ifndef SHARDFEED_CLIENT_CLI_PULL_H_
#define SHARDFEED_CLIENT_CLI_PULL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "shardfeed/client.h"

namespace shardfeed {

enum class Output : uint8_t {
  kSummary,  // With a progress bar on a terminal.
  kJson,     // A line for each batch, with a checksum of each field.
  kValues,   // The same, with the fields' values.
};

absl::Status Pull(ClientOptions client_options, const StreamOptions& options, Output output);

// Prints one batch of the given samples. Only the dataset and the view of `options` count.
absl::Status PullIds(const ClientOptions& client_options, const StreamOptions& options,
                     const std::vector<uint64_t>& ids, Output output);

// Saves the pictures of the given samples, or else of the first batch.
absl::Status Preview(const ClientOptions& client_options, StreamOptions options, const std::vector<uint64_t>& ids,
                     const std::string& path);

// Prints each sample's id and the field's length in it.
absl::Status PrintLengths(const ClientOptions& client_options, const StreamOptions& options, const std::string& field);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_PULL_H_
