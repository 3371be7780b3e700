#ifndef SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZERS_H_
#define SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZERS_H_

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/format/index_store.h"
#include "server/transform/encoder.h"
#include "server/transform/tokens/tokenizer.h"

namespace shardfeed::server {

// The daemon's tokenizers by name. It outlives the encoders that it gives.
class Tokenizers : public Encoders {
 public:
  Tokenizers(IndexStore& store, const std::filesystem::path& program, size_t cores);

  absl::Status Apply(const std::vector<TokenizerConfig>& configs) override;
  void Trim() const override;
  absl::StatusOr<std::shared_ptr<const Encoder>> Bind(const FieldView& request,
                                                      std::optional<uint64_t> most) const override;
  uint64_t texts_encoded() const override { return texts_encoded_; }

 private:
  struct Loaded {
    std::shared_ptr<const Tokenizer> tokenizer;
    uint64_t model_hash;
    uint64_t files_hash;
  };

  std::map<std::string, Loaded> All() const;
  absl::StatusOr<Loaded> Load(const TokenizerConfig& config) const;

  IndexStore& store_;
  const HelperSetup helpers_;
  mutable std::atomic<uint64_t> texts_encoded_ = 0;
  mutable std::mutex mutex_;
  std::map<std::string, Loaded> loaded_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZERS_H_
