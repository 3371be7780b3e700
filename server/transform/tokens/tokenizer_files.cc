#include "server/transform/tokens/tokenizer_files.h"

#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

using NamedFiles = std::map<std::string, std::string>;

constexpr uint64_t kLargestTokenizer = 256 << 20;

// Not sentencepiece.bpe.model, whose numbers are not the ids that its models take.
constexpr auto kModelNames = std::to_array<absl::string_view>({"tokenizer.json", "tokenizer.model", "spiece.model"});
constexpr auto kTokenizerNames =
    std::to_array<absl::string_view>({"tokenizer.json", "tokenizer.model", "spiece.model", "tokenizer_config.json",
                                      "special_tokens_map.json", "chat_template.jinja"});

absl::StatusOr<std::string> ReadTokenizerFile(const std::filesystem::path& path) {
  absl::StatusOr<std::string> bytes = ReadSmallFile(path, kLargestTokenizer);
  if (bytes.ok()) return bytes;
  return absl::Status(bytes.status().code(),
                      absl::StrCat(bytes.status().message(), "; name a tokenizer's file or folder that can be read"));
}

absl::StatusOr<NamedFiles> ReadModelFolder(const std::filesystem::path& folder) {
  NamedFiles files;
  for (const absl::string_view name : kTokenizerNames) {
    absl::StatusOr<std::string> bytes = ReadTokenizerFile(folder / std::string(name));
    if (absl::IsNotFound(bytes.status())) continue;
    SF_ASSIGN_OR_RETURN(files[std::string(name)], std::move(bytes));
  }
  return files;
}

absl::StatusOr<NamedFiles> FindTokenizerFiles(const TokenizerConfig& config, Network& network) {
  const std::filesystem::path path = config.folder / ExpandHome(config.from);
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return ReadModelFolder(path);
  const bool exists = std::filesystem::exists(path, ignored);
  if (exists && path.filename() == "tokenizer.json") return ReadModelFolder(path.parent_path());
  if (!exists && path.extension() != ".json" && path.extension() != ".model") {
    if (std::optional<absl::StatusOr<NamedFiles>> files = FetchModel(config.from, kTokenizerNames, network)) {
      return files->ok() ? *std::move(files) : About(Quoted(config.from), files->status());
    }
  }
  SF_ASSIGN_OR_RETURN(std::string bytes, ReadTokenizerFile(path));
  return NamedFiles{
      {path.extension() == ".json" || bytes.starts_with('{') ? "tokenizer.json" : "tokenizer.model", std::move(bytes)}};
}

}  // namespace

absl::StatusOr<TokenizerFiles> TokenizerFiles::Read(const TokenizerConfig& config, Network& network,
                                                    CacheFolder& cache) {
  SF_ASSIGN_OR_RETURN(NamedFiles found, FindTokenizerFiles(config, network));
  const auto name =
      std::ranges::find_if(kModelNames, [&](absl::string_view each) { return found.contains(std::string(each)); });
  if (name == kModelNames.end()) {
    return NotFound(
        Quoted(config.from),
        " has no tokenizer.json, tokenizer.model or spiece.model; write one with transformers' save_pretrained");
  }
  const std::string& model = found[std::string(*name)];
  if (model.starts_with("version https://git-lfs")) {
    return DataLoss(Quoted(config.from), ": its ", *name, " is a Git LFS pointer; run `git lfs pull`");
  }
  TableBytesWriter mapped(cache, {}, TableBytesWriter::Keep::kNever);  // Each new helper is sent it.
  mapped.Append(model);
  TokenizerFiles files{mapped.Finish(),
                       name == kModelNames.begin(),
                       found["tokenizer_config.json"],
                       found["special_tokens_map.json"],
                       found["chat_template.jinja"],
                       StableHash().AddText(model).value()};
  if (config.chat_template) {
    SF_ASSIGN_OR_RETURN(files.chat_template, ReadSettingFile(*config.chat_template, "chat_template"));
  }
  files.hash = StableHash()
                   .AddNumber(files.model_hash)
                   .AddText(files.settings)
                   .AddText(files.special_tokens)
                   .AddText(files.chat_template)
                   .value();
  return files;
}

}  // namespace shardfeed::server
