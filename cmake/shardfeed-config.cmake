# find_package(shardfeed) gives the target shardfeed::shardfeed.
include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/shardfeed-targets.cmake)
