# A project of its own, as a user's would be.
cmake_minimum_required(VERSION 3.25)
project(count_samples CXX)

find_package(shardfeed REQUIRED)
add_executable(count_samples count_samples.cc)
target_link_libraries(count_samples PRIVATE shardfeed::shardfeed)
