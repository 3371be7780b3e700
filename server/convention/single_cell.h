#ifndef SHARDFEED_SERVER_CONVENTION_SINGLE_CELL_H_
#define SHARDFEED_SERVER_CONVENTION_SINGLE_CELL_H_

#include <optional>

#include "server/convention/layout_guess.h"

namespace shardfeed::server {

// A sample for each cell, if the file is AnnData's, 10x's or a loom. Their other arrays are about genes.
std::optional<LayoutGuess> GuessSingleCells(FileSet& set, Node root);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_SINGLE_CELL_H_
