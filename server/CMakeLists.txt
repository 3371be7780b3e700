# Each library may use only those above it.
shardfeed_library(shardfeed_base base shardfeed_common PkgConfig::xxhash spdlog::spdlog)
shardfeed_library(shardfeed_plan plan shardfeed_base)
shardfeed_library(shardfeed_storage "storage;storage/gcs;storage/http;storage/hub;storage/remote;storage/s3" shardfeed_base absl::time
                  PkgConfig::remote PkgConfig::streams BZip2::BZip2 simdjson::simdjson)

set(format_folders array arrow files hdf5 megatron numpy parquet tar text zarr)
list(TRANSFORM format_folders PREPEND format/)
shardfeed_library(shardfeed_format "format;${format_folders}" shardfeed_storage absl::inlined_vector)
target_link_libraries(shardfeed_format PRIVATE PkgConfig::codecs PkgConfig::deflate shardfeed_hdf5 ${SZIP_LIBRARY}
                      shardfeed_arrow)
target_compile_definitions(shardfeed_format PRIVATE H5_USE_110_API SHARDFEED_HDF5_PLUGIN_FOLDER="${HDF5_PLUGIN_FOLDER}")

shardfeed_library(shardfeed_convention convention shardfeed_format)
shardfeed_library(shardfeed_dataset "dataset;dataset/derived;dataset/field;dataset/subset" shardfeed_convention shardfeed_plan)
shardfeed_library(shardfeed_transform "transform;transform/image;transform/numeric;transform/tokens" shardfeed_dataset
                  PkgConfig::pictures)
shardfeed_program(shardfeed-sentencepiece transform/tokens/sentencepiece shardfeed_common PkgConfig::sentencepiece)
target_compile_definitions(shardfeed-sentencepiece PRIVATE SHARDFEED_SENTENCEPIECE_VERSION="${sentencepiece_VERSION}")
include(${PROJECT_SOURCE_DIR}/cmake/token_helpers.cmake)
shardfeed_library(shardfeed_view view shardfeed_transform)
shardfeed_library(shardfeed_batch batch shardfeed_view)
shardfeed_library(shardfeed_stream "stream;stream/job;stream/source" shardfeed_batch)
shardfeed_library(shardfeed_rpc rpc shardfeed_stream absl::time shardfeed_proto shardfeed_standard_services PkgConfig::tls)
shardfeed_program(shardfeed-server "config;inspection;app" shardfeed_rpc shardfeed_standard_services CLI11::CLI11
                  tomlplusplus::tomlplusplus PkgConfig::metrics)
foreach(kind html js)
  file(READ app/page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS app/page/page.${kind})
endforeach()
configure_file(app/page/files.h.in page/page_files.h @ONLY)
target_include_directories(shardfeed-server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page)
target_link_options(shardfeed-server PRIVATE ${HDF5_DAEMON_OPTIONS})
add_dependencies(shardfeed-server shardfeed-sentencepiece)
set_target_properties(shardfeed-server PROPERTIES INSTALL_RPATH "${SHARDFEED_ARROW_RPATH}")
