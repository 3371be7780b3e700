// What the property tests share.
#ifndef SHARDFEED_TESTS_SERVER_PLAN_GENERATORS_H_
#define SHARDFEED_TESTS_SERVER_PLAN_GENERATORS_H_

#include <rapidcheck.h>

#include "tests/support/testing.h"

namespace shardfeed::server {

inline uint64_t Between(uint64_t least, uint64_t most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

// tests/CMakeLists.txt sets the seed and the number of cases.
inline void Check(void (*property)()) { EXPECT_TRUE(rc::check(property)); }

}  // namespace shardfeed::server

#endif  // SHARDFEED_TESTS_SERVER_PLAN_GENERATORS_H_
