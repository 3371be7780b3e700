#ifndef SHARDFEED_SERVER_CONVENTION_MATLAB_H_
#define SHARDFEED_SERVER_CONVENTION_MATLAB_H_

#include "server/convention/convention.h"

namespace shardfeed::server {

// MAT-files of version 7.3, whose dimensions are stored in reverse.
const Convention& MatlabConvention();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_MATLAB_H_
