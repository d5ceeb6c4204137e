"""Writes docs/keys.md from the help that the schemas have too: `python -m tests.config.keys_page`."""

from pathlib import Path

from executors.config.syntax import keys

PAGE = Path(__file__).parents[2] / "docs/keys.md"
_EXPLAINED_IN = {
    "job-file.md#run-and-setup": "run setup",
    "job-file.md#batch-scripts": "script",
    "job-file.md#matrices": "matrix",
    "job-file.md#jobs-that-add-jobs": "generates",
    "job-file.md#keys-for-some-of-a-suites-tests": "overrides",
    "job-file.md#patterns-in-expect": "expect",
    "job-file.md#secrets-and-private-files": "pass_env",
    "ctest.md": "ctest",
    "pytest.md": "pytest",
    "results.md": "results",
    "regression.md": "include each_node",
    "baselines.md": "stage compare",
    "allocations.md": "allocation",
    "slurm.md#arrays-and-packs": "pack",
    "history.md#metrics": "metrics",
    "verdicts.md#retries": "retries infra_retries",
    "evidence.md#artifacts": "artifacts",
    "evidence.md#stacks": "stacks",
    "ssh.md": "ssh upload download",
    "several-sites.md": "vars requires features sites limits",
}
_LINKS = {key: page for page, names in _EXPLAINED_IN.items() for key in names.split()}
_SECTIONS = (
    ("A job file", "These stand at the top level of a [job file](job-file.md).", keys.JOB_FILE),
    (
        "A job",
        "The keys from `executor` on may also stand in the `defaults` of a job file or a site file.",
        keys.JOB,
    ),
    ("A site file", "These stand at the top level of a [site file](site-file.md).", keys.SITE_FILE),
    (
        "An executor",
        "It takes these beside the keys of `defaults` other than `executor`.",
        {name: key for name, key in keys.EXECUTOR.items() if name not in keys.JOB},
    ),
)


def text():
    lines = [
        "# Keys",
        "",
        "This page is generated from the same text as `runjobs schema` and `runjobs schema site`.",
    ]
    for title, sentence, table in _SECTIONS:
        lines += ["", f"## {title}", "", sentence, "", "| Key | Meaning |", "|---|---|"]
        for name, key in table.items():
            shown = f"[`{name}`]({_LINKS[name]})" if name in _LINKS else f"`{name}`"
            lines.append(f"| {shown} | {key.help} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text())
