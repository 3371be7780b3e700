# A project of its own, as a user's would be. shardfeed's own build includes it too.
cmake_minimum_required(VERSION 3.25)
project(shardfeed_examples CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(shardfeed REQUIRED COMPONENTS collective OPTIONAL_COMPONENTS cuda)
endif()
find_package(CLI11 CONFIG REQUIRED)

add_executable(count_samples count_samples.cc)
target_link_libraries(count_samples PRIVATE shardfeed::shardfeed)

add_executable(train_fashion train_fashion/main.cc train_fashion/checkpoint.cc train_fashion/cpu_engine.cc)
target_link_libraries(train_fashion PRIVATE shardfeed::shardfeed shardfeed::collective CLI11::CLI11)
target_compile_options(train_fashion PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fopenmp-simd>)

if(TARGET shardfeed::cuda)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_library(fashion_stages STATIC train_fashion/stages.cu)
  target_sources(train_fashion PRIVATE train_fashion/gpu_engine.cc)
  target_compile_definitions(train_fashion PRIVATE FASHION_HAS_CUDA)
  target_link_libraries(train_fashion PRIVATE fashion_stages shardfeed::cuda CUDA::cudart_static)
endif()
