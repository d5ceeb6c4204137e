"""Ordinary ReFrame checks, which know nothing of runjobs.

$CHECKS sets how many there are, and $SIZES the numbers of ranks that they have in turn.
"""

import os

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import parameter, run_after, sanity_function


@rfm.simple_test
class Ranks(rfm.RunOnlyRegressionTest):
    number = parameter(range(int(os.environ.get("CHECKS", "10"))))
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    sourcesdir = None
    executable = "printenv SLURM_PROCID"
    time_limit = "2m"

    @run_after("init")
    def set_size(self):
        sizes = os.environ.get("SIZES", "1 2 4 8").split()
        self.num_tasks = int(sizes[self.number % len(sizes)])

    @sanity_function
    def each_rank_answers(self):
        ranks = sn.extractall(r"^(\d+)$", self.stdout, 1, int)
        return sn.assert_eq(sn.sorted(ranks), list(range(self.num_tasks)))
