#include "server/format/hdf5/library.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace shardfeed::server::hdf5 {

namespace {

constexpr char kStillOpen[] =
    "the file is incomplete, and marked as open for writing; let its writer finish, or if that has crashed try "
    "`h5clear --status --increment FILE`";

}  // namespace

std::string ExplainFailure() {
  std::vector<std::string> stack;  // The innermost first.
  H5Ewalk2(
      H5E_DEFAULT, H5E_WALK_UPWARD,
      [](unsigned, const H5E_error2_t* error, void* data) {
        if (error->desc != nullptr) static_cast<std::vector<std::string>*>(data)->emplace_back(error->desc);
        return 0;
      },
      &stack);
  const std::string all = absl::AsciiStrToLower(absl::StrJoin(stack, "\n"));
  const std::string detail = stack.empty() ? "no reason given" : stack.front();
  const auto says = [&](absl::string_view words) { return absl::StrContains(all, words); };
  if (says("signature not found")) {
    return "not an HDF5 file; leave it out, name the files with a narrower glob, or set 'format' (--format)";
  }
  if (says("truncated file")) {
    return absl::StrCat("the file is truncated (", detail, "); copy it again, or wait until it is written");
  }
  if (says("already open for")) return kStillOpen;
  if (says("version")) {
    return absl::StrCat("it is damaged, or too new for this daemon's libhdf5 ", H5_VERS_MAJOR, ".", H5_VERS_MINOR, ".",
                        H5_VERS_RELEASE, " (", detail, "); write it without libver='latest', convert it with ",
                        "`h5repack --high=2`, or build shardfeed with a newer libhdf5");
  }
  if (says("required filter") || says("plugin")) {
    return absl::StrCat("a filter is missing (", detail, "); set HDF5_PLUGIN_PATH to the folder of its plug-in");
  }
  return ExplainDamage(detail);
}

std::string ExplainDamage(const std::string& cause) {
  return absl::StrCat("it is damaged or truncated (", cause, "); restore the file from a good copy");
}

std::string BlameWriter(const std::string& explanation) {
  const bool is_damage = absl::StrContains(explanation, "damaged") || absl::StrContains(explanation, "truncated");
  return is_damage ? kStillOpen : explanation;
}

}  // namespace shardfeed::server::hdf5
