# Everything but Arrow comes from the system. Nothing is vendored or downloaded.
if(SKBUILD)  # pip shows this only if the build fails.
  file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/debian-packages.txt packages)
  list(JOIN packages " " packages)
  message(NOTICE "shardfeed is built against the system's libraries. If one is missing, install a wheel that "
                 "`./dev package` has built elsewhere, or on Debian 12 run: apt-get install ${packages}")
endif()
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(BZip2 REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

# gRPC's CMake package demands plug-ins for every language, which distributions split off.
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_path(GRPC_PROTO_FOLDER grpc/health/v1/health.proto PATHS /usr/share /usr/local/share PATH_SUFFIXES grpc-proto
          REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(deflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET blosc liblz4 liblzf libzstd snappy)
pkg_check_modules(streams REQUIRED IMPORTED_TARGET liblzma libzstd zlib)
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng)
pkg_check_modules(pictures REQUIRED IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece)
pkg_check_modules(remote REQUIRED IMPORTED_TARGET libcrypto libcurl pugixml yaml-cpp)
pkg_check_modules(tls REQUIRED IMPORTED_TARGET openssl)
pkg_check_modules(metrics REQUIRED IMPORTED_TARGET libevent_extra libevent_openssl libevent_core prometheus-cpp-core)
find_library(SZIP_LIBRARY sz REQUIRED)  # From libaec, which has no package file.
include(${CMAKE_CURRENT_LIST_DIR}/arrow.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/hdf5.cmake)

if(NOT SKBUILD)  # The wheel has no C++ libraries.
  find_package(Gloo CONFIG REQUIRED)
  include(${CMAKE_CURRENT_LIST_DIR}/cuda.cmake)
endif()

if(SHARDFEED_DEVELOPER)
  find_package(GTest CONFIG REQUIRED)
  find_package(rapidcheck CONFIG REQUIRED)
  find_program(CLANG_TIDY clang-tidy)
endif()
