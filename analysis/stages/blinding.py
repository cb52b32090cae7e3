"""Which data may be seen.

Blinding is by event. Until `unblind`, the selection drops each data event that passes the cuts of a
tested signal region, so no later stage has it. A region or a step of the cutflow that overlaps such
a region has lost some of its data, and its count would mislead, so that is left out too.
"""

from hwwbell.analysis.config import Config
from hwwbell.physics.cuts import Cuts, overlap

__all__ = ["is_whole", "shown_regions"]


def is_whole(config: Config, cuts: Cuts) -> bool:
    """Whether blinding removes no preselected data event that passes `cuts`."""
    return not any(overlap(cuts, config.regions[name].cuts) for name in config.blind_regions)


def shown_regions(config: Config) -> list[str]:
    """The regions whose data may be shown, and compared with simulation.

    Until `unblind`, these are the control and validation regions that overlap no tested signal
    region. The configuration is valid only if every fitted control region is among them.
    """
    return [
        name
        for name, region in config.regions.items()
        if config.unblind or (region.role != "signal" and is_whole(config, region.cuts))
    ]
