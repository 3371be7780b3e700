#include "server/transform/tokens/tokenizers.h"

#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/base/log.h"
#include "server/storage/file_system.h"

namespace shardfeed::server {
namespace {

std::string TokenizerSubject(const std::string& name) { return absl::StrCat("tokenizer ", Quoted(name)); }

class TokenEncoder : public Encoder {
 public:
  struct Settings {
    std::string subject;
    Tokenizer::Input input;
    std::optional<uint64_t> most;
    uint64_t model_hash;
  };

  TokenEncoder(std::shared_ptr<const Tokenizer> tokenizer, Settings settings, std::atomic<uint64_t>& count)
      : tokenizer_(std::move(tokenizer)), settings_(std::move(settings)), count_(count) {}

  absl::StatusOr<IdRows> Encode(std::span<const absl::string_view> texts) const override {
    absl::StatusOr<IdRows> rows = tokenizer_->Encode(texts, settings_.input, settings_.most);
    if (!rows.ok()) return About(settings_.subject, rows.status());
    count_ += texts.size();
    return rows;
  }

  uint64_t hash() const override {
    return StableHash()
        .AddNumber(settings_.model_hash)
        .AddNumber(static_cast<uint64_t>(settings_.input))
        .AddNumber(settings_.most.value_or(0))
        .AddText(settings_.input == Tokenizer::Input::kMessages ? tokenizer_->facts().chat_digest : "")
        .value();
  }

  const std::string& library() const override { return tokenizer_->facts().library; }

  std::string warning() const override {
    const std::string& text = tokenizer_->facts().warning;
    return text.empty() ? "" : absl::StrCat(settings_.subject, ": ", text);
  }

 private:
  const std::shared_ptr<const Tokenizer> tokenizer_;
  const Settings settings_;
  std::atomic<uint64_t>& count_;
};

HelperSetup FindHelpers(const std::filesystem::path& program, size_t cores) {
  std::error_code ignored;
  const std::filesystem::path prefix = std::filesystem::canonical(program, ignored).parent_path().parent_path();
  const std::string python = Variable("SHARDFEED_PYTHON");
  return {python.empty() ? "python3" : python, prefix / "lib/shardfeed/tokens/helper.py",
          prefix / "bin/shardfeed-sentencepiece", cores};
}

}  // namespace

Tokenizers::Tokenizers(IndexStore& store, const std::filesystem::path& program, size_t cores)
    : store_(store), helpers_(FindHelpers(program, cores)) {}

std::map<std::string, Tokenizers::Loaded> Tokenizers::All() const {
  std::lock_guard lock(mutex_);
  return loaded_;
}

absl::StatusOr<Tokenizers::Loaded> Tokenizers::Load(const TokenizerConfig& config) const {
  SF_ASSIGN_OR_RETURN(const TokenizerFiles files,
                      TokenizerFiles::Read(config, store_.resources().network, store_.cache()));
  for (const auto& [name, earlier] : All()) {
    if (earlier.files_hash == files.hash) return earlier;
  }
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const Tokenizer> tokenizer, LoadInHelpers(files, helpers_));
  if (const std::string& warning = tokenizer->facts().warning; !warning.empty()) {
    LogWarning(absl::StrCat(TokenizerSubject(config.name), ": ", warning));
  }
  return Loaded{std::move(tokenizer), files.model_hash, files.hash};
}

absl::Status Tokenizers::Apply(const std::vector<TokenizerConfig>& configs) {
  std::map<std::string, Loaded> loaded;
  for (const TokenizerConfig& config : configs) {
    absl::StatusOr<Loaded> own = Load(config);
    if (!own.ok()) return About(TokenizerSubject(config.name), own.status());
    loaded.emplace(config.name, *std::move(own));
  }
  std::lock_guard lock(mutex_);
  loaded_.swap(loaded);
  return absl::OkStatus();
}

void Tokenizers::Trim() const {
  for (const auto& [name, loaded] : All()) loaded.tokenizer->Trim();
}

absl::StatusOr<std::shared_ptr<const Encoder>> Tokenizers::Bind(const FieldView& request,
                                                                std::optional<uint64_t> most) const {
  if (request.chat && (request.tokenize || request.special_tokens)) {
    return InvalidArgument(
        "--chat tokenises it, with the template's special tokens; remove --tokenize and --special-tokens");
  }
  const std::string& name = request.chat ? *request.chat : *request.tokenize;
  const std::map<std::string, Loaded> all = All();
  const auto found = all.find(name);
  if (found == all.end()) {
    std::vector<std::string> names;
    names.reserve(all.size());
    for (const auto& [other, ignored] : all) names.push_back(other);
    return NotFound("there is no ", TokenizerSubject(name), "; ",
                    names.empty() ? "give the daemon or serve() a --tokenizer, or a [tokenizer.NAME] table"
                                  : "choose from " + QuotedList(names));
  }
  const Loaded& loaded = found->second;
  if (const std::string& problem = loaded.tokenizer->facts().chat_problem; request.chat && !problem.empty()) {
    return FailedPrecondition(TokenizerSubject(name), ": ", problem);
  }
  using enum TokenRequest;
  const Tokenizer::Input input = request.chat ? kMessages : request.special_tokens ? kTextWithSpecialTokens : kText;
  return std::make_shared<TokenEncoder>(
      loaded.tokenizer,
      TokenEncoder::Settings{TokenizerSubject(name), input, request.special_tokens && most > 0 ? most : std::nullopt,
                             loaded.model_hash},
      texts_encoded_);
}

}  // namespace shardfeed::server
