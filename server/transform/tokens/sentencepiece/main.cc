// The helper for a SentencePiece model. It speaks as helper.py does. It is a program of its own because the library
// exports a copy of protobuf, which would take the place of the daemon's.
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

// Its header makes absl::string_view an alias of the standard one, which clashes with Abseil's own.
#define absl sentencepiece_absl  // NOLINT(readability-identifier-naming)
#include <sentencepiece_processor.h>
#undef absl

#include "common/message_socket.h"
#include "common/text.h"
#include "server/transform/tokens/helper_messages.h"

namespace shardfeed::server {
namespace {

std::string Answer(const sentencepiece::SentencePieceProcessor& model, bool with_special_tokens,
                   absl::string_view request) {
  const bool has_first = with_special_tokens && model.bos_id() >= 0;
  const bool has_last = with_special_tokens && model.eos_id() >= 0;
  const int64_t most = WordAt(request, 0) == 0 ? INT64_MAX : WordAt(request, 0);
  const size_t room = std::max<int64_t>(0, most - (has_first ? 1 : 0) - (has_last ? 1 : 0));
  const size_t count = WordAt(request, 1);
  absl::string_view rest = request.substr(8 * (2 + count));
  std::string lengths;
  std::string rows;
  std::vector<int> ids;
  for (size_t i = 0; i < count; ++i) {
    const absl::string_view text = rest.substr(0, WordAt(request, 2 + i));
    rest.remove_prefix(text.size());
    if (ValidUtf8(text).size() != text.size() || !model.Encode({text.data(), text.size()}, &ids).ok()) {
      const std::string fault = "it is not UTF-8; mend it";
      AppendWord(-fault.size(), lengths);
      rows += fault;
      continue;
    }
    ids.resize(std::min(ids.size(), room));
    if (has_first) ids.insert(ids.begin(), model.bos_id());
    if (has_last) ids.push_back(model.eos_id());
    AppendWord(ids.size(), lengths);
    for (const int id : ids) AppendWord(id, rows);
  }
  return lengths + rows;
}

void Serve() {
  const auto receive = [] { return ReceiveMessage<TokenRequest>(STDIN_FILENO, kLargestHelperMessage); };
  SendMessage(STDIN_FILENO, TokenAnswer::kDone, "");
  const auto file = receive();
  if (!file || !receive() || !receive() || !receive()) return;
  sentencepiece::SentencePieceProcessor model;
  if (!model.LoadFromSerializedProto(file->body).ok()) {
    SendMessage(STDIN_FILENO, TokenAnswer::kFailed,
                "it is neither a tokenizer.json nor a SentencePiece model; name one of those, or a model's folder");
    return;
  }
  SendMessage(STDIN_FILENO, TokenAnswer::kDone,
              "sentencepiece " SHARDFEED_SENTENCEPIECE_VERSION
              "\n\n\na SentencePiece model has no chat template; name a model with a tokenizer.json");
  while (const auto request = receive()) {
    const itimerval limit{.it_value = {.tv_sec = 5 + std::ssize(request->body) / 50'000}};
    setitimer(ITIMER_PROF, &limit, nullptr);
    SendMessage(STDIN_FILENO, TokenAnswer::kDone,
                Answer(model, request->kind == TokenRequest::kTextWithSpecialTokens, request->body));
  }
}

}  // namespace
}  // namespace shardfeed::server

int main() { shardfeed::server::Serve(); }
