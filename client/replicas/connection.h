#ifndef SHARDFEED_CLIENT_REPLICAS_CONNECTION_H_
#define SHARDFEED_CLIENT_REPLICAS_CONNECTION_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/transport/channel.h"

namespace shardfeed {

class Route;

// A client's servers and options, and channels for its single calls. Thread-safe.
class Connection {
 public:
  using Caller = absl::FunctionRef<Outcome(const Channel&)>;

  // With `first_only` it never goes on to another replica, so that all who use one address meet.
  static absl::StatusOr<std::shared_ptr<Connection>> Create(ClientOptions options, bool first_only = false);

  // Another, that goes to one of its replicas alone.
  std::shared_ptr<Connection> Only(const Replica& replica) const;

  // With the server and the credentials filled in.
  const ClientOptions& options() const { return options_; }

  // As the names resolve now. There is at least one.
  std::vector<Replica> Replicas() const;
  bool has_connected() const;
  bool may_have_replicas() const { return MayBeSeveral(addresses_); }

  void Warn(absl::string_view text) const;
  // The versions that this client reads of a dataset or a mixture. Empty until it has any.
  std::vector<uint64_t> VersionsOf(const std::string& sources) const;
  void KeepVersions(const std::string& sources, std::vector<uint64_t> versions) const;

  // Makes a call, again and again while the transport fails and there is time.
  absl::Status Call(Caller call);

  // What a call is about, if it matters which replica gets it.
  struct Subject {
    std::string key;
    std::optional<uint64_t> identity;  // Once it is pinned to some data.
    std::function<Outcome(Route&, Channel&)> connect;
  };

  absl::Status Call(Subject& subject, Caller call);

 private:
  struct Kept {
    Channel channel;
    std::optional<uint64_t> identity;
  };

  ClientOptions options_;
  std::vector<Address> addresses_;
  bool first_only_ = false;
  std::optional<Replica> only_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::vector<uint64_t>> versions_;
  std::map<std::string, Kept> kept_;  // The last that worked: by subject if it is pinned, and else under "".
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_REPLICAS_CONNECTION_H_
