"""Each command that a plan's finding offers makes that finding go."""

import re
import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import hosts
from tests.support.strategies import OPTIONS, servers

MORE = {
    "cuda": st.sampled_from(["0", "1", "9.0", "11", "12", "13.0"]),
    "arch": st.sampled_from(["3.0", "3.7", "6.1", "8.6", "12.0", "3.5,12.0"]),
    "python": st.sampled_from(["2.7", "3.5", "3.7", "3.13", "3.14"]),
    "tf": st.sampled_from(["1.4", "1.15", "2.3", "2.14", "2.22", "2.30"]),
    "tf_build": st.sampled_from(["stock", "nvidia"]),
    "gpus": st.just("0,7"),
    "cpu_replicas": st.just("2"),
    "frameworks": st.just("caffe"),
    "parity": st.just("1"),
    "pycaffe": st.just("0"),
}
TARGETS = st.sampled_from(["plan", "caffe", "tf-ops", "bench"])


def offered(finding):
    """Less those that wait for the user to install something, or to fill in a word."""
    for command in re.findall(r"^(?:or )?(?:[a-z, ]+: )?scons (.*?)(?: +#.*)?$", finding.fix, re.M):
        words = shlex.split(command)
        options = dict(word.split("=", 1) for word in words if "=" in word)
        if not re.search(r"[A-Z]{4}|X\.Y", command) and "install" not in finding.fix:
            yield (
                [word for word in words if "=" not in word],
                {n: v for n, v in options.items() if v},
            )


@settings(max_examples=400)
@given(
    servers,
    TARGETS,
    st.lists(st.sampled_from(sorted(OPTIONS | MORE)), max_size=3, unique=True),
    st.data(),
)
def test_the_offered_command_cures_its_finding(host, target, names, data):
    options = {name: data.draw((OPTIONS | MORE)[name]) for name in names}
    for finding in hosts.plan(host, target, **options).findings:
        for targets, changed in offered(finding) if finding.severity != "note" else ():
            after = hosts.plan(host, *targets, **changed).findings
            assert (finding.id, finding.message) not in [(one.id, one.message) for one in after], (
                finding
            )
            if len(options) < 2 and finding.severity == "error":
                assert finding.id not in [one.id for one in after if one.severity == "error"], (
                    finding
                )
