// The hidden subcommand through which the Python package reaches a daemon, since gRPC does not survive fork().
#ifndef SHARDFEED_CLIENT_CLI_RELAY_H_
#define SHARDFEED_CLIENT_CLI_RELAY_H_

#include <cstdint>
#include <string>

#include "shardfeed/client.h"

namespace shardfeed {

enum class RelayTask : uint8_t {
  kStream,
  kOpenEndedStream,
  kFetch,  // Any number of times.
  kDescribe,
  kLengths,
};

// Its standard input is a socket to Python, and it ends the process when that closes. It unwinds nothing: a slot that
// it gave back then would be overwritten while Python still reads it.
[[noreturn]] void Relay(RelayTask task, ClientOptions client, const StreamOptions& stream, const std::string& field);

// Tells Python of a mistake in the flags.
void RelayMistake(const std::string& message);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_RELAY_H_
