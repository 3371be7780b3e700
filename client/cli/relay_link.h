// The relay's end of its socket to Python. client/python/shardfeed/_relay.py is the other. Both come in one package, so
// the protocol is private and has no version. Numbers are 64 bits wide and little-endian.
#ifndef SHARDFEED_CLIENT_CLI_RELAY_LINK_H_
#define SHARDFEED_CLIENT_CLI_RELAY_LINK_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/transport/raw_batch.h"

namespace shardfeed {

enum class RelayMessage : uint8_t {
  // From Python. The first two have the numbers of the batches that it no longer reads.
  kReturn = 1,
  kAsk = 2,       // The trainer wants one more batch.
  kFetch = 3,     // Indexes of samples.
  kRequest = 10,  // The first: the task, the options and the dataset, with a null after each.

  // To Python.
  kJson = 4,     // A StreamStart, a Schema, or a rank, a world size and their source.
  kNumbers = 5,  // Ids, and as many lengths.
  kMemory = 6,   // Its number and size, and the numbers of those that are no longer used. It comes with a descriptor.
  kBatch = 7,    // See SendBatch.
  kWarning = 8,
  kError = 9,  // A status code, and the message.
};

// Any threads may send, and one receives.
class RelayLink {
 public:
  struct Request {
    RelayMessage kind;
    std::vector<uint64_t> numbers;
  };

  explicit RelayLink(int socket) : socket_(socket) {}

  void Send(RelayMessage kind, absl::string_view body = "");
  void SendJson(const google::protobuf::Message& message);
  void SendNumbers(std::span<const uint64_t> numbers);
  void SendError(const absl::Status& status);

  // Keeps the batch's slot until Python returns it.
  void SendBatch(const RawBatch& batch);

  // The words of the first message. None if Python has gone.
  std::vector<std::string> ReceiveRequest() const;

  // Frees the batches that the request returns. Nothing once Python has gone.
  std::optional<Request> Receive();

 private:
  uint64_t Announce(const std::shared_ptr<const SharedSlots>& slots);

  const int socket_;
  std::mutex sending_;
  std::map<uint64_t, std::weak_ptr<const SharedSlots>> announced_;
  uint64_t next_number_ = 0;
  std::mutex lending_;
  std::map<uint64_t, Payload> lent_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_RELAY_LINK_H_
