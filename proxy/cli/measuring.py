"""What scan, eval and simulate share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from proxy.cli.common import check_profile, failing_on, read_policy

if TYPE_CHECKING:
    from proxy.policy import Policy
    from proxy.sieve import Judgement, Sieve


# Spelt out, because importing `Kind` would load the detector's libraries for every `--help`.
KINDS = click.Choice(["system", "user", "assistant", "data", "tool_definition"], case_sensitive=False)

profile_option = click.option("--profile", metavar="NAME", help="Apply the policy as this profile's callers meet it.")
sample_option = click.option(
    "--sample", "size", type=click.IntRange(1), metavar="N", help="At most N rows of each source and label."
)


def policy_for(config: Path | None, profile: str | None) -> "Policy":
    policy = read_policy(config)
    check_profile(profile, policy)
    return policy.for_profile(profile)


def load_sieve(policy: "Policy") -> "Sieve":
    from proxy.policy import PolicyError
    from proxy.server.setup import sieve_for

    with failing_on(PolicyError):
        return sieve_for(policy, None)


def flagged_spans(judgement: "Judgement") -> list[tuple[int, int]]:
    from proxy.sieve.spans import merged

    return merged(span for flag in judgement.findings if not flag.exempt for span in flag.spans)
