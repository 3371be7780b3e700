# The tokenizers' helper and its private packages go to lib/shardfeed/tokens/ beside the programs' bin/, here and wherever
# they are installed. `./dev` puts those packages in .venv/helpers/, and pip in its own environment for the build.
set(tokens_folder ${PROJECT_BINARY_DIR}/lib/shardfeed/tokens)
foreach(script IN ITEMS helper.py chat.py turns.py)
  configure_file(${PROJECT_SOURCE_DIR}/server/transform/tokens/${script} ${tokens_folder}/${script} COPYONLY)
endforeach()
find_package(Python COMPONENTS Interpreter)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/take_packages.py ${tokens_folder}/packages
                          ${PROJECT_SOURCE_DIR}/.venv/helpers COMMAND_ERROR_IS_FATAL ANY)
endif()
file(GLOB taken CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/.venv/helpers/*.dist-info)  # So that a change is taken up.
if(NOT SKBUILD)
  install(DIRECTORY ${tokens_folder} DESTINATION lib/shardfeed)
endif()
