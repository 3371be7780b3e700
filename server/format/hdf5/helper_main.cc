#include "server/format/hdf5/helper_main.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "common/status.h"
#include "server/base/wire.h"
#include "server/format/hdf5/dataset_reader.h"
#include "server/format/hdf5/file_indexer.h"

namespace shardfeed::server::hdf5 {
namespace {

absl::StatusOr<std::string> Answer(MessageKind kind, const HelperRequest& request, Driver& driver,
                                   DatasetReader& reader) {
  if (kind == MessageKind::kReadElements) return reader.ReadElements(request);
  if (kind == MessageKind::kReadHeapValues) return reader.ReadHeapValues(request);
  reader.CloseAll();
  SF_ASSIGN_OR_RETURN(const ArrayIndex index, IndexFile(driver, request.file, request.work_bytes));
  driver.ForgetFiles();
  return ToWire(index);
}

}  // namespace

void RunHelper() {
  // SIGINT and SIGTERM stay blocked, as in the daemon: a helper that Ctrl-C ended would pass for a damaged file.
  signal(SIGPROF, SIG_DFL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);

  Driver driver(STDIN_FILENO);
  DatasetReader reader(driver);
  HelperRequest request;
  while (const std::optional<HelperMessage> message = ReceiveMessage<MessageKind>(STDIN_FILENO, UINT32_MAX)) {
    if (!FromWire(message->body, request)) break;
    driver.BeginRequest(request.work_bytes);
    const absl::StatusOr<std::string> answer = Answer(message->kind, request, driver, reader);
    Driver::EndRequest();
    if (!SendMessage(STDIN_FILENO, answer.ok() ? MessageKind::kDone : MessageKind::kFailed,
                     answer.ok() ? *answer : answer.status().message())) {
      break;
    }
  }
  _exit(0);  // The library's own clean-up can loop after a damaged file.
}

}  // namespace shardfeed::server::hdf5
