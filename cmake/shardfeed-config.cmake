# find_package(shardfeed) gives the target shardfeed::shardfeed, and one for each component: `collective`, and `cuda` if
# it was built.
include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/shardfeed-targets.cmake)

foreach(component IN LISTS shardfeed_FIND_COMPONENTS)
  set(shardfeed_${component}_FOUND FALSE)
  if(TARGET shardfeed::${component})
    set(shardfeed_${component}_FOUND TRUE)
  elseif(shardfeed_FIND_REQUIRED_${component})
    set(shardfeed_FOUND FALSE)
    set(shardfeed_NOT_FOUND_MESSAGE "it has no component '${component}'; `cuda` is built only where the toolkit and NCCL are")
  endif()
endforeach()
