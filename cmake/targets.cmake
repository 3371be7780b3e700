# What all of the project's own targets have in common.
if(SHARDFEED_SANITIZE)
  add_compile_options(-fsanitize=${SHARDFEED_SANITIZE} -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SHARDFEED_SANITIZE})
endif()

function(shardfeed_own target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # GCC 12 raises the first two wrongly inside the standard library, and the third for a source that a unit includes.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized -Wno-subobject-linkage>)
  set_property(GLOBAL APPEND PROPERTY SHARDFEED_TARGETS ${target})
endfunction()

# How many units a folder's sources are compiled in, where that is more than one.
set(units_in_app 3)
set(units_in_batch 2)
set(units_in_cli 2)
set(units_in_format 2)
set(units_in_receiving 2)
set(units_in_rpc 2)
set(units_in_format_arrow 2)

# shardfeed_units(OUT NAME SOURCE...)
# Sets OUT to units that each include some of the sources. Reading the libraries' headers is most of the work of the
# compiler and of clang-tidy, and a unit does that once. So a file's private names must be unique in its folder. A file's
# name alone decides its unit, so a new file changes one unit and no other.
function(shardfeed_units out name)
  list(LENGTH ARGN count)
  if(count LESS 2 OR NOT SHARDFEED_UNITS)
    set(${out} ${ARGN} PARENT_SCOPE)
    return()
  endif()
  if(NOT DEFINED units_in_${name})
    set(units_in_${name} 1)
  endif()
  foreach(source IN LISTS ARGN)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MD5 hash ${source})
    string(SUBSTRING ${hash} 0 6 hash)
    math(EXPR number "0x${hash} % ${units_in_${name}}")
    string(APPEND text_${number} "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
    list(APPEND numbers ${number})
  endforeach()
  list(REMOVE_DUPLICATES numbers)
  foreach(number IN LISTS numbers)
    set(unit ${CMAKE_CURRENT_BINARY_DIR}/units/${name}_${number}.cc)
    file(CONFIGURE OUTPUT ${unit} CONTENT "${text_${number}}")
    list(APPEND units_made ${unit})
  endforeach()
  set(${out} ${units_made} PARENT_SCOPE)
endfunction()

# Sets `out` to the units for all sources in some folders, so that adding one needs no edit here.
function(shardfeed_sources out)
  foreach(folder IN LISTS ARGN)
    file(GLOB files CONFIGURE_DEPENDS ${folder}/*.cc)
    string(MAKE_C_IDENTIFIER ${folder} name)
    shardfeed_units(units ${name} ${files})
    list(APPEND all_units ${units})
  endforeach()
  set(${out} ${all_units} PARENT_SCOPE)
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
      cmake_path(IS_PREFIX binary_folder ${source} is_unit)
      if(is_unit)
        cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${binary_folder} OUTPUT_VARIABLE relative)
      else()
        cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${source_folder} OUTPUT_VARIABLE relative)
      endif()
      set(object ${binary_folder}/CMakeFiles/${target}.dir/${relative}.o)
      add_custom_command(
        OUTPUT ${object}.tidy
        COMMAND ${CLANG_TIDY} --quiet -p ${PROJECT_BINARY_DIR} --config-file=${PROJECT_SOURCE_DIR}/.clang-tidy
                --extra-arg=-Wno-unknown-warning-option
                --extra-arg=-Wold-style-cast --extra-arg=-fno-caret-diagnostics ${source}
        COMMAND ${CMAKE_COMMAND} -E touch ${object}.tidy
        DEPENDS ${object} ${PROJECT_SOURCE_DIR}/.clang-tidy
        COMMENT "clang-tidy ${relative}")
      list(APPEND stamps ${object}.tidy)
    endforeach()
  endforeach()
  add_custom_target(tidy DEPENDS ${stamps})
endfunction()
