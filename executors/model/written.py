"""The copies of the files that a job has to write, and the limits on them. See jobscript/written.sh."""

WRITTEN = ".written"  # the ending of their folder, beside an attempt's logs
MOST_BYTES, MOST_FILES = 200 * 2**20, 5000  # of one attempt
