add_library(shardfeed_kernels STATIC kernels.cu)
target_include_directories(shardfeed_kernels PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/common/include
                           ../collective/include)

shardfeed_sources(sources .)
add_library(shardfeed_device OBJECT ${sources})
target_include_directories(shardfeed_device PUBLIC include)
target_include_directories(shardfeed_device SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
target_link_libraries(shardfeed_device PUBLIC shardfeed shardfeed_collective shardfeed_common)
set_target_properties(shardfeed_kernels shardfeed_device PROPERTIES POSITION_INDEPENDENT_CODE ON)
shardfeed_own(shardfeed_device)

shardfeed_shared_library(shardfeed_cuda cuda shardfeed_device shardfeed_kernels ${NCCL_LIBRARY} CUDA::cudart_static)
target_link_libraries(shardfeed_cuda PUBLIC shardfeed shardfeed_collective)
