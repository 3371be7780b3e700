# The target shardfeed_arrow: an installed Apache Arrow if there is one, and else the libraries in pyarrow's wheel. Those
# go to lib/shardfeed/ beside the programs' bin/, here and wherever they are installed.
add_library(shardfeed_arrow INTERFACE)
find_package(Parquet 27 CONFIG QUIET)
if(Parquet_FOUND)
  target_link_libraries(shardfeed_arrow INTERFACE Parquet::parquet_shared)
  return()
endif()

if(NOT SKBUILD AND NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)
set(arrow_folder ${PROJECT_BINARY_DIR}/lib/shardfeed)
execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/take_arrow.py ${arrow_folder}
                OUTPUT_VARIABLE arrow_paths OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "Apache Arrow was not found; build with `./dev build`, or install Arrow 27 with Parquet, or pyarrow 27")
endif()
list(POP_FRONT arrow_paths arrow_headers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/take_arrow.py
             ${arrow_headers}/arrow/util/config.h)
target_include_directories(shardfeed_arrow SYSTEM INTERFACE ${arrow_headers})
# The system's come first, since a linker may take even a hidden symbol for the one that is meant.
target_link_libraries(shardfeed_arrow INTERFACE $<TARGET_FILE:simdjson::simdjson> ${tls_LINK_LIBRARIES} ${arrow_paths})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(SHARDFEED_ARROW_RPATH $ORIGIN/../lib/shardfeed)
if(NOT SKBUILD)
  install(DIRECTORY ${arrow_folder} DESTINATION lib)
endif()
