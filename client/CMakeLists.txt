# Compiled once, for the shared library and for the command, which also uses its internals.
shardfeed_sources(sources .)
add_library(shardfeed_client OBJECT ${sources})
target_include_directories(shardfeed_client PUBLIC include)
target_link_libraries(shardfeed_client PUBLIC shardfeed_proto)
set_target_properties(shardfeed_client PROPERTIES POSITION_INDEPENDENT_CODE ON)
shardfeed_own(shardfeed_client)

shardfeed_program(shardfeed_command cli shardfeed_client CLI11::CLI11 PkgConfig::deflate)
set_target_properties(shardfeed_command PROPERTIES OUTPUT_NAME shardfeed)

add_library(shardfeed SHARED $<TARGET_OBJECTS:shardfeed_common>)
add_library(shardfeed::shardfeed ALIAS shardfeed)
target_link_libraries(shardfeed PRIVATE shardfeed_client PUBLIC absl::status absl::statusor absl::strings)
target_compile_features(shardfeed PUBLIC cxx_std_20)
target_include_directories(shardfeed PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/common/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(shardfeed PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exported_symbols.map)
set_target_properties(shardfeed PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exported_symbols.map)

# Built here so that it is linted. An end-to-end test builds it against the installed package.
if(SHARDFEED_DEVELOPER)
  add_executable(count_samples examples/count_samples.cc)
  target_link_libraries(count_samples PRIVATE shardfeed::shardfeed)
  shardfeed_own(count_samples)
endif()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/shardfeed)
write_basic_package_version_file(shardfeed-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS shardfeed EXPORT shardfeed-targets)
install(DIRECTORY include/ ${PROJECT_SOURCE_DIR}/common/include/ TYPE INCLUDE)
install(EXPORT shardfeed-targets NAMESPACE shardfeed:: DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/cmake/shardfeed-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/shardfeed-config-version.cmake
        DESTINATION ${package_folder})
