// What both programs do with CLI11.
#ifndef SHARDFEED_COMMON_COMMAND_LINE_H_
#define SHARDFEED_COMMON_COMMAND_LINE_H_

#include <sys/prctl.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/command_docs.h"
#include "common/text.h"

namespace shardfeed {

// Adds an option whose text `parse` turns into a StatusOr. CLI11's own numbers take "010" for 8 and "-1" for 2^64 - 1.
template <typename T, typename Parse>
CLI::Option* AddParsed(CLI::App& app, const std::string& name, const std::string& placeholder, T& out, Parse parse,
                       const std::string& help) {
  const auto assign = [name, &out, parse](const std::string& text) {
    auto parsed = parse(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, std::string(parsed.status().message()));
    out = *std::move(parsed);
  };
  return app.add_option_function<std::string>(name, assign, help)->type_name(placeholder)->take_last();
}

// Or ps would show the loader's name for the wheel's programs, and "exe" for a helper.
inline void NameProcess(const char* name) { prctl(PR_SET_NAME, name); }

// Returns the exit code if the program should end: after --help, --version, or a mistake, which gets one line.
inline std::optional<int> ParseCommandLine(CLI::App& app, int argc, char** argv) {
  const std::string version = app.get_name() + " " SHARDFEED_VERSION;
  app.set_version_flag("--version", version, "Print the version and exit");
  for (CLI::App* command : app.get_subcommands({})) {
    command->set_version_flag("--version", version, "Print the version and exit");
  }
  const auto print = [](const std::string& text) {
    std::cout << text;
    throw CLI::Success();
  };
  app.add_flag_callback(
         "--completion", [&] { print(CompletionScript(app)); }, "Print a script for bash's completion and exit")
      ->trigger_on_parse();
  app.add_flag_callback("--man", [&] { print(ManualPage(app, version)); })->trigger_on_parse()->group("");
  // CLI11 takes the words in reverse. Given "--job=", it would take the next word for the value.
  std::vector<std::string> words(std::make_reverse_iterator(argv + argc),
                                 std::make_reverse_iterator(argv + std::min(argc, 1)));
  for (size_t i = words.size(); i-- > 0 && words[i] != "--";) {
    if (!words[i].starts_with("--") || words[i].find('=') + 1 != words[i].size()) continue;
    words[i].pop_back();
    words.emplace(words.begin() + static_cast<ptrdiff_t>(i));
  }
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::string message = Printable(error.what());
    std::cerr << app.get_name() << ": " << message << (message.find(';') == std::string::npos ? "; see --help" : "")
              << "\n";
    return 2;
  }
  return std::nullopt;
}

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_COMMAND_LINE_H_
