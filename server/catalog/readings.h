// Guesses at how files are meant to be read.
#ifndef SHARDFEED_SERVER_CATALOG_READINGS_H_
#define SHARDFEED_SERVER_CATALOG_READINGS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/catalog/dataset_config.h"
#include "server/catalog/file_set.h"

namespace shardfeed::server {

struct Reading {
  std::string summary;   // Such as "rows of 'x' and 'y'".
  DatasetConfig config;  // Only the layout, objects, window, fields and subsets.
};

// The ways in which files could be served, the likeliest first. None is certain to open.
std::vector<Reading> SuggestReadings(FileSet& set, std::span<const IndexedFile* const> files);

// Fills in the layout and the fields that `config` leaves out, where the files make them obvious. If they do not, the
// error gives the choices.
absl::Status CompleteConfig(FileSet& set, std::span<const IndexedFile* const> files, DatasetConfig& config);

// The first of the files that holds anything, or else the first.
const IndexedFile& TypicalFile(std::span<const IndexedFile* const> files);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CATALOG_READINGS_H_
