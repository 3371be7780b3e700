// The configuration's keys that say where files are and how they are written.
#ifndef SHARDFEED_SERVER_CONFIG_FILE_KEYS_H_
#define SHARDFEED_SERVER_CONFIG_FILE_KEYS_H_

#include <filesystem>
#include <optional>

#include "server/config/toml_readers.h"
#include "server/format/formats.h"
#include "server/storage/file_system.h"

namespace shardfeed::server {

// Those that a dataset and its fields both have.
Keys FileKeys(FilePatterns& patterns, FormatOptions& options);

absl::Status ReadDefault(const toml::node& node, std::optional<DefaultValue>& out);

// Errors show no value, since it may be a secret.
absl::Status ReadRemote(const toml::node& node, const std::filesystem::path& folder, RemoteSettings& remote);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONFIG_FILE_KEYS_H_
