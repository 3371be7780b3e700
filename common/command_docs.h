// A program's shell completion and manual page, from its flags.
#ifndef SHARDFEED_COMMON_COMMAND_DOCS_H_
#define SHARDFEED_COMMON_COMMAND_DOCS_H_

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace shardfeed {

inline std::vector<const CLI::Option*> ShownOptions(const CLI::App& command) {
  return command.get_options([](const CLI::Option* option) { return !option->get_group().empty(); });
}

// For bash, and for zsh after bashcompinit. What is no flag or subcommand is completed as a file's name.
inline std::string CompletionScript(const CLI::App& app) {
  const auto flags_of = [](const CLI::App& command) {
    std::string flags;
    for (const CLI::Option* option : ShownOptions(command)) {
      for (const std::string& name : option->get_lnames()) absl::StrAppend(&flags, " --", name);
    }
    return flags;
  };
  std::string cases;
  std::string names;
  for (const CLI::App* command : app.get_subcommands({})) {
    absl::StrAppend(&cases, "  ", command->get_name(), ") flags='", flags_of(*command), "' ;;\n");
    absl::StrAppend(&names, " ", command->get_name());
  }
  const std::string function = "_" + absl::StrReplaceAll(app.get_name(), {{"-", "_"}});
  return absl::StrCat(function, "() {\n  local word=${COMP_WORDS[COMP_CWORD]} flags='", flags_of(app), "' words=\n",
                      "  case ${COMP_WORDS[1]} in\n", cases, "  esac\n  ((COMP_CWORD > 1)) || words='", names, "'\n",
                      "  [[ $word != -* ]] || words=$flags\n  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n",
                      "complete -o default -F ", function, " ", app.get_name(), "\n");
}

inline std::string ManualPage(const CLI::App& app, const std::string& version) {
  const auto roff = [](const std::string& text) {
    return "\\&" + absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}});
  };
  const auto options_of = [&](const CLI::App& command) {
    std::string out;
    for (const CLI::Option* option : ShownOptions(command)) {
      const std::string value = option->get_type_size() == 0 ? "" : option->get_type_name();
      absl::StrAppend(&out, ".TP\n\\fB", roff(option->get_name()), "\\fR ", roff(value), "\n",
                      roff(option->get_description()), "\n");
    }
    return out;
  };
  const std::string name = roff(app.get_name());
  std::string page = absl::StrCat(".TH ", name, " 1 \"\" \"", version, "\"\n.SH NAME\n", name, " \\- ",
                                  roff(app.get_description()), "\n.SH SYNOPSIS\n.B ", name,
                                  "\n[COMMAND] [OPTION...]\n.SH OPTIONS\n", options_of(app), ".SH COMMANDS\n");
  for (const CLI::App* command : app.get_subcommands({})) {
    absl::StrAppend(&page, ".SS ", command->get_name(), "\n", roff(command->get_description()), "\n",
                    options_of(*command));
  }
  return page + ".SH SEE ALSO\nThe manual in /usr/share/doc/shardfeed.\n";
}

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_COMMAND_DOCS_H_
