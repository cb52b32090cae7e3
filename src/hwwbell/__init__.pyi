# The public names. Type checkers read this file, and so does __init__.py.

from hwwbell.analysis.commands.check import check as check
from hwwbell.analysis.commands.coffea_processors import (
    EventProcessor as EventProcessor,
    HistogramProcessor as HistogramProcessor,
)
from hwwbell.analysis.commands.events import events as events
from hwwbell.analysis.commands.export import export as export
from hwwbell.analysis.commands.init import init as init
from hwwbell.analysis.commands.reconstruct import reconstruct as reconstruct
from hwwbell.analysis.commands.simulate import simulate as simulate
from hwwbell.analysis.commands.study import study as study
from hwwbell.analysis.commands.toys import toys as toys
from hwwbell.analysis.commands.train import train as train
from hwwbell.analysis.config import Config as Config, load_config as load_config
from hwwbell.analysis.results import Results as Results, read_results as read_results
from hwwbell.analysis.run import run as run
from hwwbell.analysis.stages.true_state import tomography as tomography
from hwwbell.analysis.storage.histogram_file import read_histograms as read_histograms
from hwwbell.errors import HwwbellError as HwwbellError
from hwwbell.samples.formats.settings import Reading as Reading
from hwwbell.samples.inspection import inspect as inspect
from hwwbell.samples.patterns import open_files as open_files
from hwwbell.samples.user_code import Calibrated as Calibrated
