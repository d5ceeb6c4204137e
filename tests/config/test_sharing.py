from executors import config
from executors.schedulers import TYPES


def test_jobs_that_differ_a_little_share_the_rest():
    options = config.read_options(site="none")
    resolver = config.Resolver(config.load_site(options, TYPES), options, TYPES, "/")
    env = {f"V{number}": "value" for number in range(200)}
    a, b = (
        resolver.resolve([config.Job(name, run="true", env=env | {"OWN": name}, exclude_nodes=nodes)])[0]
        for name, nodes in (("a", "n[1-60000]"), ("b", "n[2-60000]"))
    )
    assert dict(b.plans[0].env) == env | {"OWN": "b"}
    assert a.plans[0].env[0] is b.plans[0].env[0]
    excluded = b.plans[0].request.exclude_nodes
    assert (len(excluded), excluded[0]) == (59_999, "n2")
    assert excluded[0] is a.plans[0].request.exclude_nodes[1]


def test_an_env_with_one_template_is_whole_in_every_cell():
    options = config.read_options(site="none")
    resolver = config.Resolver(config.load_site(options, TYPES), options, TYPES, "/")
    env = {"FIRST": "1", "OWN": "${{ n }}", **{f"V{number}": "value" for number in range(100)}}
    jobs = resolver.resolve([config.Job("a", run="true", env=env, matrix={"n": [5, 6, 7]})])
    assert [list(job.plans[0].env) for job in jobs] == [list((env | {"OWN": n}).items()) for n in "567"]
