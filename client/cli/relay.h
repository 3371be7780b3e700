// The hidden subcommand through which the Python package reaches a daemon, since gRPC does not survive fork().
#ifndef SHARDFEED_CLIENT_CLI_RELAY_H_
#define SHARDFEED_CLIENT_CLI_RELAY_H_

namespace shardfeed {

// Its standard input is a socket to Python, and it ends the process when that closes. It unwinds nothing: a slot that
// it gave back then would be overwritten while Python still reads it.
[[noreturn]] void Relay();

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_RELAY_H_
