# Compiled once, for the shared library and for the command, which also uses its internals.
# What the collectives use is kept apart from the rest; see the archive below.
file(GLOB for_batches CONFIGURE_DEPENDS *.cc launch/*.cc replicas/*.cc transport/*.cc)
file(GLOB for_all launch/*.cc replicas/connection.cc replicas/route.cc transport/channel.cc transport/replica_list.cc
     transport/secrets.cc)
list(REMOVE_ITEM for_batches ${for_all})
shardfeed_units(for_all connecting ${for_all})
shardfeed_units(for_batches receiving ${for_batches})
add_library(shardfeed_client OBJECT ${for_all} ${for_batches})
target_include_directories(shardfeed_client PUBLIC include)
target_link_libraries(shardfeed_client PUBLIC shardfeed_proto)
set_target_properties(shardfeed_client PROPERTIES POSITION_INDEPENDENT_CODE ON)
shardfeed_own(shardfeed_client)

shardfeed_program(shardfeed_command cli shardfeed_client CLI11::CLI11 PkgConfig::deflate PkgConfig::png)
set_target_properties(shardfeed_command PROPERTIES OUTPUT_NAME shardfeed)

shardfeed_shared_library(shardfeed shardfeed shardfeed_client)
target_sources(shardfeed PRIVATE $<TARGET_OBJECTS:shardfeed_common>)

if(NOT SKBUILD)
  # From an archive the collectives take only what they use. Two libraries with the same messages can't both be loaded.
  add_library(shardfeed_client_archive STATIC $<TARGET_OBJECTS:shardfeed_client>)
  target_link_libraries(shardfeed_client_archive PUBLIC shardfeed_proto)
  target_include_directories(shardfeed_client_archive PUBLIC include)
  add_subdirectory(collective)
  if(SHARDFEED_HAS_CUDA)
    add_subdirectory(cuda)
  endif()
  # An end-to-end test also builds them against the installed package.
  add_subdirectory(examples)
  shardfeed_own(count_samples)
  shardfeed_own(train_fashion)
endif()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/shardfeed)
write_basic_package_version_file(shardfeed-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/common/include/ TYPE INCLUDE)
install(EXPORT shardfeed-targets NAMESPACE shardfeed:: DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/cmake/shardfeed-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/shardfeed-config-version.cmake
        DESTINATION ${package_folder})
