#ifndef SHARDFEED_SERVER_CONVENTION_SINGLE_CELL_H_
#define SHARDFEED_SERVER_CONVENTION_SINGLE_CELL_H_

#include <optional>

#include "server/convention/convention.h"

namespace shardfeed::server {

// AnnData, 10x and loom: matrices of cells by genes, and tables about both.
const Convention& SingleCellConvention();

// A sample for each cell, if the file is one of those. Their other arrays are about genes.
std::optional<LayoutGuess> GuessSingleCells(FileSet& set, Node root);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_SINGLE_CELL_H_
