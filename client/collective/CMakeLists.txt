shardfeed_sources(sources .)
add_library(shardfeed_group OBJECT ${sources})
target_include_directories(shardfeed_group PUBLIC include)
target_link_libraries(shardfeed_group PUBLIC shardfeed_client_archive gloo)
target_compile_options(shardfeed_group PRIVATE -fopenmp-simd)
set_target_properties(shardfeed_group PROPERTIES POSITION_INDEPENDENT_CODE ON)
shardfeed_own(shardfeed_group)

shardfeed_shared_library(shardfeed_collective collective shardfeed_group)
