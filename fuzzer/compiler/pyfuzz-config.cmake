# pyfuzz_add_harness(NAME SOURCE... [LIBRARIES TARGET...] [REGRESSIONS DIR] [OPTIONS WORD...])
#
# Adds a harness, which the project's own compiler checks, and a test that replays the inputs in
# DIR (by default regressions/NAME). The first source has the entry point. OPTIONS are for pyfuzz,
# such as -lz or --known. pyfuzz builds the harness itself, from compile_commands.json.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "pyfuzz needs CMake 3.20 or later, and this is ${CMAKE_VERSION}.")
endif()
# This file is in the environment's share/cmake/pyfuzz, and also inside the Python package.
find_program(PYFUZZ pyfuzz REQUIRED
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin")

# The project's targets may have been defined before this file was read.
function(_pyfuzz_export_commands directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  set_property(TARGET ${targets} PROPERTY EXPORT_COMPILE_COMMANDS ON)
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    _pyfuzz_export_commands("${child}")
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _pyfuzz_export_commands "${CMAKE_SOURCE_DIR}")

function(pyfuzz_add_harness name first)
  cmake_parse_arguments(PARSE_ARGV 2 given "" REGRESSIONS "LIBRARIES;OPTIONS")
  add_library(${name} OBJECT "${first}" ${given_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${given_LIBRARIES})

  if(NOT given_REGRESSIONS)
    set(given_REGRESSIONS "regressions/${name}")
  endif()
  cmake_path(ABSOLUTE_PATH given_REGRESSIONS)
  cmake_path(ABSOLUTE_PATH first)
  add_test(NAME ${name}
    COMMAND "${PYFUZZ}" replay "${first}" "${CMAKE_BINARY_DIR}/compile_commands.json"
            "-fpyfuzz-program=${name}.dir" -i "${given_REGRESSIONS}" ${given_OPTIONS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  # A harness with no regressions yet has nothing to show.
  set_tests_properties(${name} PROPERTIES
    LABELS pyfuzz SKIP_REGULAR_EXPRESSION "-i takes (files and directories|inputs)")
endfunction()
