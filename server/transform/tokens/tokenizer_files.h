#ifndef SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZER_FILES_H_
#define SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZER_FILES_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/base/table.h"
#include "server/storage/stores.h"
#include "server/transform/encoder.h"

namespace shardfeed::server {

// What a tokenizer is made from. A file that it lacks is empty.
struct TokenizerFiles {
  // Errors do not name the tokenizer.
  static absl::StatusOr<TokenizerFiles> Read(const TokenizerConfig& config, Network& network, CacheFolder& cache);

  TableBytes model;  // A tokenizer.json, or else a SentencePiece model.
  bool is_json = false;
  std::string settings;        // tokenizer_config.json
  std::string special_tokens;  // special_tokens_map.json
  std::string chat_template;   // It overrules one among the settings.
  uint64_t model_hash = 0;
  uint64_t hash = 0;  // Of them all.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZER_FILES_H_
