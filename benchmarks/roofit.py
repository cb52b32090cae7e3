"""RooFit on an exported model. Runs under the Python of the generator environment.

    .generators/bin/python benchmarks/roofit.py FOLDER [TOYS]

Prints the Z of the model's observations and, with TOYS, the time of the FrequentistCalculator.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import ROOT


def load(folder):
    program = Path(sys.executable).with_name("hist2workspace")
    subprocess.run([program, "model.xml"], cwd=folder, check=True, capture_output=True)
    file = ROOT.TFile(str(next(folder.glob("**/*combined*model.root"))))
    workspace = file["combined"]
    return file, workspace["ModelConfig"], workspace["obsData"]


def significance(config, data):
    alpha = config.GetParametersOfInterest().first()
    nll = config.GetPdf().createNLL(
        data, GlobalObservables=config.GetGlobalObservables(), Offset="bin"
    )
    minima = []
    for is_null in (False, True):
        alpha.setVal(0 if is_null else 1)
        alpha.setConstant(is_null)
        minuit = ROOT.RooMinimizer(nll)
        minuit.setPrintLevel(-1)
        minuit.setEps(1e-3)
        minuit.setMaxFunctionCalls(10**6)
        # MIGRAD stops short along a composite null's flat directions, so it is run until it stays.
        values = [float("inf"), nll.getVal()]
        while values[-2] - values[-1] > 1e-6:
            minuit.migrad()
            values.append(nll.getVal())
        minima.append(min(values))
    alpha.setConstant(False)
    return (2 * (minima[1] - minima[0])) ** 0.5


def toy_seconds(config, data, toys):
    alpha, models = config.GetParametersOfInterest().first(), []
    for value in (1, 0):
        alpha.setVal(value)
        models.append(config.Clone(f"alpha_{value}"))
        models[-1].SetSnapshot(ROOT.RooArgSet(alpha))
    statistic = ROOT.RooStats.ProfileLikelihoodTestStat(config.GetPdf())
    statistic.SetOneSidedDiscovery(True)
    statistic.SetStrategy(0)  # its fastest
    calculator = ROOT.RooStats.FrequentistCalculator(data, *models)
    calculator.GetTestStatSampler().SetTestStatistic(statistic)
    calculator.GetTestStatSampler().SetGenerateBinned(True)
    calculator.SetToys(toys, 0)
    start = time.perf_counter()
    result = calculator.GetHypoTest()
    return {"seconds": time.perf_counter() - start, "p_value": result.NullPValue()}


if __name__ == "__main__":
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    _file, model_config, observed = load(Path(sys.argv[1]))
    found = {"z": significance(model_config, observed)}
    if len(sys.argv) > 2:
        found |= toy_seconds(model_config, observed, int(sys.argv[2]))
    print(json.dumps(found))
