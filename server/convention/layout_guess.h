// Guesses at how files are meant to be read.
#ifndef SHARDFEED_SERVER_CONVENTION_LAYOUT_GUESS_H_
#define SHARDFEED_SERVER_CONVENTION_LAYOUT_GUESS_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "server/convention/convention.h"
#include "server/format/file_set.h"

namespace shardfeed::server {

// With this many arrays in a group, they are likelier to be samples than fields.
inline constexpr size_t kManyArrays = 64;

// The ways in which the files' writer meant them to be read, by the first of a few that tells.
std::vector<LayoutGuess> GuessByConvention(FileSet& set, std::span<const Shard* const> files);

// The ways in which files could be served, the likeliest first. None is certain to open.
std::vector<LayoutGuess> GuessLayouts(FileSet& set, std::span<const Shard* const> files);

// The first of the files that holds anything, or else the first.
const Shard& TypicalFile(std::span<const Shard* const> files);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_LAYOUT_GUESS_H_
