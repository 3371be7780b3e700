shardfeed_library(shardfeed_common . absl::status absl::statusor absl::str_format absl::strings Threads::Threads)
target_include_directories(shardfeed_common PUBLIC include)
set_target_properties(shardfeed_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
