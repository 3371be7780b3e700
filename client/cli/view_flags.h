// The text of the flags that make up a view.
#ifndef SHARDFEED_CLIENT_CLI_VIEW_FLAGS_H_
#define SHARDFEED_CLIENT_CLI_VIEW_FLAGS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "shardfeed/view.h"

namespace shardfeed {

struct ViewFlag {
  const char* name;
  const char* placeholder;
  const char* help;
  absl::Status (*apply)(absl::string_view text, View& view);
  bool adds_up = true;  // If it is given several times. Otherwise the last holds.
};

const std::vector<ViewFlag>& ViewFlags();

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_VIEW_FLAGS_H_
