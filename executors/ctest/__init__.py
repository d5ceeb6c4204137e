"""Turns CTest suites into jobs. ctest lists the tests on the build folder's side, and this reads the list."""
