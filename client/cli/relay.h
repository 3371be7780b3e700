// The hidden subcommand through which the Python package reaches a daemon, since gRPC does not survive fork().
#ifndef SHARDFEED_CLIENT_CLI_RELAY_H_
#define SHARDFEED_CLIENT_CLI_RELAY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "shardfeed/client.h"

namespace shardfeed {

enum class RelayTask : uint8_t {
  kStream,
  kOpenEndedStream,
  kFetch,  // Any number of times.
  kDescribe,
  kLengths,
};

struct RelayOptions {
  RelayTask task;
  ClientOptions client;
  StreamOptions stream;
  std::string field;               // For kLengths.
  std::vector<uint64_t> versions;  // That an earlier relay has got.
};

// Its standard input is a socket to Python, and it ends the process when that closes. It unwinds nothing: a slot that
// it gave back then would be overwritten while Python still reads it.
[[noreturn]] void Relay(RelayOptions options);

// Tells Python of a mistake in the flags.
void RelayMistake(const std::string& message);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_RELAY_H_
