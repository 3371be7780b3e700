// Streams batches from a shardfeed daemon. docs/client.md has an example.
#ifndef SHARDFEED_CLIENT_H_
#define SHARDFEED_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "shardfeed/batch.h"
#include "shardfeed/batching.h"
#include "shardfeed/credentials.h"
#include "shardfeed/order.h"
#include "shardfeed/schema.h"
#include "shardfeed/view.h"

namespace shardfeed {

class Connection;
class Receiver;

// How a stream's bytes travel.
enum class Transport : uint8_t {
  kAuto,  // In shared memory if the daemon is on this host, and else by gRPC.
  kGrpc,
};

struct ClientOptions {
  // "HOST:PORT" or "unix:PATH"; or several replicas, between commas or behind one name. If empty it is
  // SHARDFEED_SERVER, or else 127.0.0.1:50551.
  std::string server;

  // How long to keep trying: for the first connection, and after one has been lost.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(5);
  std::chrono::milliseconds retry_timeout = std::chrono::seconds(60);

  // Each stream receives batches ahead of their use until it holds this many bytes, and always at least one batch.
  // By gRPC a quarter as much again may be in transit. In shared memory the daemon's slots may bound it sooner.
  uint64_t prefetch_bytes = 16 << 20;

  Transport transport = Transport::kAuto;

  // Gets the daemon's warnings, on any thread. If it is not set they go to standard error.
  std::function<void(absl::string_view)> on_warning;

  Credentials credentials;
};

struct StreamOptions {
  std::string dataset = "default";
  View view;

  // Names the job in the status, and has the daemon refuse ranks that disagree on the order.
  std::string job;

  // If left out they come from a launcher's variables, and are else 0 and 1.
  std::optional<uint64_t> rank;
  std::optional<uint64_t> world_size;

  // The stream takes every num_workers-th step of its rank.
  uint64_t worker_id = 0;
  uint64_t num_workers = 1;

  uint64_t batch_size = 32;
  Tail tail = Tail::kPad;

  // A batch's state, to go on from. Those of the next five that are left out come from it, or else from the dataset,
  // or are 0.
  std::optional<std::string> resume;
  std::optional<uint64_t> epoch;
  std::optional<uint64_t> seed;
  std::optional<Shuffle> shuffle;
  std::optional<uint64_t> shuffle_bytes;
  std::optional<uint64_t> lanes;

  // A range of the stored order, taken before shuffling.
  uint64_t skip_samples = 0;
  std::optional<uint64_t> max_samples;

  uint64_t epochs = 1;            // The one that the stream starts in is the first.
  uint64_t skip_steps = 0;        // Of the rank, before they are dealt to its workers.
  std::optional<uint64_t> steps;  // Stop after this many batches.

  // Length filters, a token budget, which takes the place of the batch size, or packing.
  Batching batching;

  // With a budget or packing: have the daemon plan the whole first epoch, so that steps_per_epoch() is known.
  bool count_steps = false;

  // With kNextEpoch each epoch takes the dataset's newest version, so batches() is kUncounted for several epochs.
  NewFiles new_files = NewFiles::kNever;
  OnChange on_change = OnChange::kRefuse;
  // So many samples of an epoch may become fillers because they can't be read or transformed.
  uint64_t max_bad_samples = 0;

  // For the shard shuffle. If it is left out it comes from the state or the dataset, as `lanes` does.
  std::optional<uint64_t> shuffle_files;

  // In place of `epochs`: the epoch to end with, from 0, wherever the stream starts. One that starts later is empty.
  std::optional<uint64_t> last_epoch;
};

// Batches that arrive in the background. If the daemon is lost it reconnects, and neither loses nor repeats a batch.
// Move-only and thread-safe. It may outlive its client, but does not survive fork().
class Stream {
 public:
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  // Blocks for the next batch. Nothing at the end. An error comes after the batches before it, and then again.
  absl::StatusOr<std::optional<Batch>> Next();

  // Makes Next, now and from now on, return a Cancelled error.
  void Cancel();

  // How many batches it gives in all. With a token budget or packing, this and the next may be kUncounted.
  uint64_t batches() const;

  // The rank's steps in a whole epoch, over all its workers. With `new_files`, in the latest to have been opened.
  uint64_t steps_per_epoch() const;

  // How many samples the length filters, and skipping long ones, leave out. Where those go by tokenised
  // lengths, it grows through each epoch.
  uint64_t left_out() const;

 private:
  friend class Client;
  explicit Stream(std::unique_ptr<Receiver> receiver);

  std::unique_ptr<Receiver> receiver_;
};

// The length of a ragged field in each sample.
struct Lengths {
  std::vector<uint64_t> ids;
  std::vector<uint64_t> lengths;
};

// Thread-safe and cheap to copy. Each call blocks, and waits for a dataset that is being indexed. A client and its
// copies keep to the version of a dataset that they first get, until a state or `new_files` leads to another.
class Client {
 public:
  // Checks the options, but does not connect.
  static absl::StatusOr<Client> Create(ClientOptions options = {});

  // Returns once the daemon has accepted the request.
  absl::StatusOr<Stream> Open(const StreamOptions& options) const;

  // One batch of the given samples, in that order. It has no epoch, step or state.
  absl::StatusOr<Batch> Fetch(const std::string& dataset, std::span<const uint64_t> ids, const View& view = {}) const;

  absl::StatusOr<Schema> Describe(const std::string& dataset, const View& view = {}) const;

  // Of the field's first ragged dimension, for every sample of the view.
  absl::StatusOr<Lengths> GetLengths(const std::string& dataset, const std::string& field, const View& view = {}) const;

 private:
  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_H_
