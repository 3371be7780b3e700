// The relay's end of its socket to Python. client/python/shardfeed/_relay.py is the other. Both come in one package, so
// the protocol is private and has no version. Numbers are 64 bits wide and little-endian.
#ifndef SHARDFEED_CLIENT_CLI_RELAY_LINK_H_
#define SHARDFEED_CLIENT_CLI_RELAY_LINK_H_

#include <atomic>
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
  // From Python.
  kRequest = 1,  // The first: the task, the options and the dataset, with a null after each.
  kReturn = 2,   // The numbers of the batches that it no longer reads. It sends one before it waits for a batch.
  kFetch = 3,    // Indexes of samples.

  // To Python.
  kJson = 4,     // A StreamStart, a Schema, or a rank, a world size and their source.
  kNumbers = 5,  // Ids, and as many lengths.
  kMemory = 6,   // Its number and size, and the numbers of those that are no longer used. It comes with a descriptor.
  kBatch = 7,    // See SendBatch.
  kWarning = 8,
  kError = 9,    // A status code, and the message.
  kLayout = 10,  // JSON: what the following batches have in common.
  kAsks = 11,  // A descriptor of memory for one number, in which Python counts the batches that the trainer has wanted.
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

  // Keeps the batch's slot until Python returns it. Python may take `group` batches before it returns any.
  void SendBatch(const RawBatch& batch, uint64_t group = 1);

  // The count lives as long as this. It saves Python a system call for each batch.
  absl::StatusOr<const std::atomic<uint64_t>*> ShareAsks();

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
  std::optional<v1::BatchHeader> laid_out_;
  std::shared_ptr<const SharedSlots> asks_;
  std::mutex lending_;
  std::map<uint64_t, Payload> lent_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_RELAY_LINK_H_
