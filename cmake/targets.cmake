# What all of the project's own targets have in common.
if(SHARDFEED_SANITIZE)
  add_compile_options(-fsanitize=${SHARDFEED_SANITIZE} -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SHARDFEED_SANITIZE})
endif()

function(shardfeed_own target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # GCC 12 raises the last two wrongly inside the standard library's strings and optionals.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)
  set_property(GLOBAL APPEND PROPERTY SHARDFEED_TARGETS ${target})
endfunction()

# Sets `out` to the sources in some folders, so that adding one needs no edit here.
function(shardfeed_sources out)
  list(TRANSFORM ARGN APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# shardfeed_library(NAME FOLDERS DEPENDENCY...)
function(shardfeed_library name folder)
  shardfeed_sources(sources ${folder})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  shardfeed_own(${name})
endfunction()

# shardfeed_program(TARGET FOLDER DEPENDENCY...)
function(shardfeed_program target folder)
  shardfeed_sources(sources ${folder})
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_compile_definitions(${target} PRIVATE SHARDFEED_VERSION="${PROJECT_VERSION}")
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  shardfeed_own(${target})
  install(TARGETS ${target})
endfunction()

# shardfeed_shared_library(TARGET EXPORTED_NAME DEPENDENCY...)
# Installs a folder's objects, with its include/, and shows only what its exported_symbols.map lists.
function(shardfeed_shared_library target name)
  set(symbols ${CMAKE_CURRENT_SOURCE_DIR}/exported_symbols.map)
  add_library(${target} SHARED)
  add_library(shardfeed::${name} ALIAS ${target})
  target_link_libraries(${target} PRIVATE ${ARGN} PUBLIC absl::status absl::statusor absl::strings)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/common/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_options(${target} PRIVATE LINKER:--version-script=${symbols} LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                        EXPORT_NAME ${name} LINK_DEPENDS ${symbols} INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} EXPORT shardfeed-targets)
  install(DIRECTORY include/ TYPE INCLUDE)
  add_dependencies(programs ${target})
endfunction()

# The target `tidy` checks a source again only when its object file is newer, so a changed header counts too. It also
# reports the compiler's warnings as errors.
function(shardfeed_add_tidy_target)
  get_property(targets GLOBAL PROPERTY SHARDFEED_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    get_target_property(source_folder ${target} SOURCE_DIR)
    get_target_property(binary_folder ${target} BINARY_DIR)
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${source_folder})
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${source_folder} OUTPUT_VARIABLE relative)
      set(object ${binary_folder}/CMakeFiles/${target}.dir/${relative}.o)
      add_custom_command(
        OUTPUT ${object}.tidy
        COMMAND ${CLANG_TIDY} --quiet -p ${PROJECT_BINARY_DIR} --extra-arg=-Wno-unknown-warning-option
                --extra-arg=-Wold-style-cast --extra-arg=-fno-caret-diagnostics ${source}
        COMMAND ${CMAKE_COMMAND} -E touch ${object}.tidy
        DEPENDS ${object} ${PROJECT_SOURCE_DIR}/.clang-tidy
        COMMENT "clang-tidy ${relative}")
      list(APPEND stamps ${object}.tidy)
    endforeach()
  endforeach()
  add_custom_target(tidy DEPENDS ${stamps})
endfunction()
