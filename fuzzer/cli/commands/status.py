from argparse import Namespace

from rich.text import Text

from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.stats import read_plot, read_stats
from pyfuzz.cli.bugs import headline
from pyfuzz.cli.main import CLEAN, FINDINGS, Result
from pyfuzz.cli.screen import campaign_json, panel
from pyfuzz.cli.terminal import Terminal, styled


def execute(options: Namespace, terminal: Terminal) -> Result:
    directory = CampaignDirectory.existing(options.directory.absolute())
    stats, is_running = read_stats(directory.instance), directory.is_in_use()
    findings = [finding for finding in directory.findings.load() if not finding.fixed]
    rates = read_plot(directory.instance, "execs_per_sec")
    rate = rates[-1][1] if is_running and rates else stats.execs_per_sec
    history = [int(edges) for _, edges in read_plot(directory.instance, "edges_found")]
    terminal.show(panel(stats, rate, history))
    terminal.show(*(Text.assemble("  ", headline(finding.fault)) for finding in findings))
    terminal.show(
        styled("It is running." if is_running else "It has ended. `pyfuzz run` resumes it.")
    )
    data = campaign_json(stats, findings, directory) | {"running": is_running}
    return Result(data, FINDINGS if findings else CLEAN)
