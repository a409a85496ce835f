"""`filit doctor`."""

import typer

from filit_jax.cli.reporting import say


def doctor() -> None:
    """Check that training and drawing are right on this machine's devices. It needs no data."""
    from filit_jax.doctor import examination

    findings = []
    for finding in examination.examine():
        say(finding)
        findings.append(finding)
    say(f"\n{examination.verdict(findings)}\n\nFor a bug report, paste this:\n")
    say(examination.bug_report(findings))
    if any(finding.status == examination.FAILED for finding in findings):
        raise typer.Exit(1)
