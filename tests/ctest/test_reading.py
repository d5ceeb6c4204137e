"""The parts that read a test's command and properties."""

import shlex

import pytest

from executors.ctest import arguments
from executors.ctest.launchers import Launch, launch_in
from executors.ctest.resources import Requirement, ResourceFile


@pytest.mark.parametrize(
    ("line", "launch"),
    [
        ("./solver -n 100", Launch()),
        ("/usr/bin/mpiexec -n 12 ./solver -n 100", Launch(12)),
        ("mpirun.openmpi --oversubscribe --mca btl self -x A=b -np 3 ./solver", Launch(3)),
        ("mpiexec --oversubscribe ./solver -n 100", Launch()),
        ("mpiexec -n 2 ./ocean : -n 3 ./air", Launch(5)),
        ("srun -N2 --ntasks=6 -c 4 ./solver", Launch(6, 2, 4)),
        ("srun --nodes 2 --ntasks-per-node 3 ./solver", Launch(6, 2)),
        ("mpiexec -ppn 1 -n 4 ./solver", Launch(4, spread=4)),
        ("mpirun --map-by ppr:2:node -np 5 ./solver", Launch(5, spread=3)),
        ("flux run -n4 ./solver", Launch(4)),
        ("sh -c 'mpiexec -n 2 ./a && mpiexec -n 8 ./b'", Launch(8)),
        ("cmake '-DCOMMAND=/opt/bin/mpiexec;-n;4;./solver' -P check.cmake", Launch(4)),
    ],
)
def test_the_rank_count_is_read_from_the_launchers_line(line, launch):
    assert launch_in(shlex.split(line)) == launch


def test_only_the_choice_of_tests_goes_to_ctest():
    given = arguments.read(
        shlex.split("-L unit -CRelease --output-on-failure --timeout 5 --repeat until-pass:3")
    )
    assert given == arguments.Arguments(
        ("-L", "unit", "-C", "Release"), "Release", timeout=5, repeat="until-pass:3"
    )
    slots = [arguments.read(line.split()).slots for line in ("-j4", "-j 4", "--parallel=4", "-j -V", "-j")]
    assert slots == [4, 4, 4, 0, 0]


@pytest.mark.parametrize(
    "words", ["-R", "-S script", "--timeout soon", "--repeat until-fail:0", "-T submit", "-D Nightly", "-j x"]
)
def test_other_arguments_are_refused(words):
    with pytest.raises(ValueError, match=words.split()[0]):
        arguments.read(words.split())


def test_requirements_are_fitted_even_where_the_first_choice_leads_nowhere():
    wanted = [Requirement(group, "gpus", slots) for group, slots in enumerate((3, 2, 2))]
    [text] = ResourceFile({"gpus": {"a": 4, "b": 3}}).assign(wanted).commands
    assert [word.partition("=")[2] for word in shlex.split(text) if "_GPUS=" in word] == [
        "id:b,slots:3",
        "id:a,slots:2",
        "id:a,slots:2",
    ]


def test_tests_that_share_no_lock_fit_in_an_instance_together():
    resources = ResourceFile({"memory": {"m": 1000}})
    sizes = [400, 300, 350, 1, 999, 10, 640, 500]
    locks = [set(resources.assign([Requirement(0, "memory", size)]).locks) for size in sizes]
    pairs = [(a, b) for a in range(len(sizes)) for b in range(a) if locks[a].isdisjoint(locks[b])]
    assert pairs
    assert all(sizes[a] + sizes[b] <= 1000 for a, b in pairs)
