"""All the files that present a run's results."""

from ..errors import ConfigError
from .folder import Folder
from .overview import write_overview
from .plot import plot
from .summary import Summary, summarize


def write_up(folder: Folder) -> tuple[Summary, str | None]:
    """Write the summary, the sheet, the page and the plot. Also gives why there is no plot."""
    summary = summarize(folder)
    write_overview(folder, summary)
    try:
        plot(summary, folder.manifest.benchmark, folder.path / "accuracy.png")
    except ConfigError as error:
        return summary, str(error)
    return summary, None
