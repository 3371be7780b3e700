# What the wheel carries beside its Python sources.
add_executable(trampoline trampoline.cc)
target_link_options(trampoline PRIVATE -static -s)
shardfeed_own(trampoline)

if(SKBUILD)
  if(NOT SHARDFEED_BUILT_PROGRAMS)
    set(SHARDFEED_BUILT_PROGRAMS ${PROJECT_BINARY_DIR}/bin)
    set(programs shardfeed-server shardfeed_command)
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_custom_target(bundle
    COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/bundle.py ${SHARDFEED_BUILT_PROGRAMS}
            $<TARGET_FILE:trampoline> ${CMAKE_CURRENT_BINARY_DIR}/bundled
    DEPENDS trampoline ${programs})
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bundled/ DESTINATION shardfeed USE_SOURCE_PERMISSIONS COMPONENT wheel)
endif()
