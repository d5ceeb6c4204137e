"""What input is refused for its size alone. Each limit is far above real use."""

FILE_BYTES = 10_000_000
NESTING = 32
INCLUDED_FILES = 100_000
INCLUDE_DEPTH = 16
ALIASED_VALUES = 2_000_000  # that aliases stand for, in one file; 100 characters count as one more
JOBS = 1_000_000
LINKS = 5_000_000  # names in all the different `needs` and `after` lists
MADE_TEXT = 100_000_000  # characters that matrices put into job names; as many again for `${{ }}`
ONE_VALUE = 100_000  # characters in a regular expression, or in text to be split into arguments
HOSTS = 200_000  # names in one host list
PROBLEMS = 100
