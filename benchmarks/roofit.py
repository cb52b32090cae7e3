"""RooFit on an exported model. Runs under the Python of the generator environment.

    .generators/bin/python benchmarks/roofit.py FOLDER [TOYS] [--codegen PARAMETER]

Prints the Z of the model's observations and, with TOYS, the time of the FrequentistCalculator.
With --codegen it times the generated likelihood instead: a fit, and one fit of PARAMETER's ranking.
"""

import argparse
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
    start = time.process_time()
    result = calculator.GetHypoTest()
    return {"seconds": time.process_time() - start, "p_value": result.NullPValue()}


def codegen_seconds(config, data, name):
    start = time.process_time()
    nll = config.GetPdf().createNLL(
        data, GlobalObservables=config.GetGlobalObservables(), EvalBackend="codegen"
    )
    minuit = ROOT.RooMinimizer(nll)
    minuit.setPrintLevel(-1)
    minuit.setStrategy(0)  # its fastest
    minuit.setEps(0.01)  # by default it stops so early that an impact is off by 30%
    minuit.setMaxFunctionCalls(10**7)
    found = {"compile_seconds": time.process_time() - start}

    start = time.process_time()
    minuit.migrad()
    minuit.setStrategy(1)
    minuit.hesse()
    minuit.setStrategy(0)
    poi = config.GetParametersOfInterest().first()
    found |= {"value": poi.getVal(), "error": poi.getError()}
    found["fit_seconds"] = time.process_time() - start

    start = time.process_time()
    ranked = config.GetWorkspace().var(name)
    ranked.setVal(ranked.getVal() + ranked.getError())
    ranked.setConstant(True)
    minuit.migrad()
    found["ranking_fit_seconds"] = time.process_time() - start
    return found | {"impact": poi.getVal() - found["value"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("toys", type=int, nargs="?")
    parser.add_argument("--codegen", metavar="PARAMETER")
    options = parser.parse_args()
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    _file, model_config, observed = load(options.folder)
    if options.codegen:
        found = codegen_seconds(model_config, observed, options.codegen)
    else:
        found = {"z": significance(model_config, observed)}
    if options.toys:
        found |= toy_seconds(model_config, observed, options.toys)
    print(json.dumps(found))
