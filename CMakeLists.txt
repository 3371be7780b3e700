cmake_minimum_required(VERSION 3.25)
project(shardfeed VERSION 0.1.0 DESCRIPTION "Streams training batches from data files" LANGUAGES C CXX)

option(SHARDFEED_DEVELOPER "Build the tests and the target tidy" OFF)
option(SHARDFEED_UNITS "Compile a folder's sources several at a time. Editors' indexers want it off" ON)
set(SHARDFEED_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")

set(SHARDFEED_BUILT_PROGRAMS "" CACHE PATH "For the wheel: a folder with the programs, so that they are not built again")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/targets.cmake)

if(NOT SHARDFEED_BUILT_PROGRAMS)
  include(cmake/dependencies.cmake)
  add_custom_target(programs)
  add_subdirectory(common)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(client)
  add_dependencies(programs shardfeed-server shardfeed_command)
endif()

if(SKBUILD OR (SHARDFEED_DEVELOPER AND NOT SHARDFEED_SANITIZE))
  add_subdirectory(client/python)
endif()

if(SHARDFEED_DEVELOPER)
  enable_testing()
  add_subdirectory(tests)
  shardfeed_add_tidy_target()
endif()
