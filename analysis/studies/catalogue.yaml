# Every study: where its function is, which options it uses, and how its tables are presented.
# `Study` in catalogue.py explains the keys, and `Plot` in records/study.py those of a figure.

# ---- Studies of the fit. Each has one table, which is stored under the name of the test. ----

binning:
  module: sensitivity
  letter: A
  description: Z for other numbers of bins and, for I3, other ranges and layouts
  options: [test]
  tables:
    TEST:
      caption: The expected Z for other numbers of bins and, for I3, other ranges and layouts.
      figure: {x: binning, y: [projected_z, expected_z]}

statistics:
  module: toy_studies
  letter: B
  description: the profile and the simple likelihood ratio, asymptotic and by toys
  options: [test, toys]
  tables:
    TEST:
      caption: >-
        The median Z of the profile and of the simple likelihood ratio, from toys of both hypotheses
        and from the asymptotic formula. The simple ratio holds every free rate at 1, so it tests a
        narrower null.
      figure: {x: statistic, y: [z_from_toys, z_asymptotic]}

systematics:
  module: systematics
  letter: C
  description: Z with each kind of systematic alone, added in turn, and left out
  options: [test]
  tables:
    TEST:
      caption: The expected Z with each kind of systematic alone, added in turn, and left out.
      figure: {x: source, y: [z_alone, z_cumulative]}

priors:
  module: systematics
  letter: D
  description: Z against the backgrounds' normalisation priors
  options: [test]
  tables:
    TEST:
      caption: >-
        The expected Z against the width of one background's normalisation prior, while the other
        priors keep the paper's 20%, 10% and 15%. In "all together" the widths are scaled by a
        common factor, and the first background's width is shown.
      figure: {x: prior, y: [projected_z], xlabel: Width of the prior, group: scanned}

luminosity:
  module: sensitivity
  letter: E
  description: Z against luminosity, beside growth as its square root
  options: [test]
  tables:
    TEST:
      caption: >-
        The expected Z from a quarter to ten times the luminosity, beside a Z that grows as the
        square root of the luminosity.
      figure:
        x: luminosity
        y: [projected_z, expected_z, square_root_z]
        xlabel: &luminosity Integrated luminosity [fb⁻¹]
        log: x

ranking:
  module: systematics
  letter: F
  description: what Z gains when each parameter is known, beside its impact on alpha
  options: [test]
  tables:
    TEST:
      caption: >-
        The gain in Z when each nuisance parameter is known, beside its impact on alpha as cabinetry
        defines it.
      figure: {x: name, y: [z_gain], ylabel: "Gain in significance [σ]"}

goodness:
  module: sensitivity
  letter: G
  description: goodness of fit from toys, for several binnings
  options: [test, toys]
  tables:
    TEST:
      caption: >-
        The entangled model's goodness of fit from toys, for several binnings. While the data are
        blind, one pseudo-experiment stands in for them.
      figure: {x: binning, y: [p_from_toys, p_asymptotic], ylabel: p-value}

limits:
  module: sensitivity
  letter: H
  description: 95% CLs limits on the separable fraction 1 - alpha, with bands
  options: [test]
  tables:
    TEST:
      caption: >-
        The projected 95% CLs upper limit on the separable fraction 1 - alpha, with its bands. A
        limit is empty where even a wholly separable state is not excluded.
      figure:
        x: luminosity
        y: [limit_-2_sigma, limit_-1_sigma, limit, limit_+1_sigma, limit_+2_sigma]
        ylabel: Limit on 1 − alpha
        xlabel: *luminosity
        log: x

convergence:
  module: toy_studies
  letter: I
  description: the toys' Z against their number
  options: [test, toys]
  tables:
    TEST:
      caption: The Z that toys of the null give to the Asimov data, against the number of toys.
      figure: {x: toys, y: [z_from_toys, z_asymptotic], xlabel: Toys, log: x}

bootstrap:
  module: systematics
  letter: J
  description: Z against the number of bootstrap replicas
  options: [test]
  tables:
    TEST:
      caption: >-
        The expected Z against the number of bootstrap replicas, with the signal's MC statistics
        only.
      figure: {x: replicas, y: [z], xlabel: Bootstrap replicas, log: x}

templates:
  module: systematics
  letter: K
  description: bootstrap principal components against per-bin factors
  options: [test]
  tables:
    TEST:
      caption: >-
        The expected Z with the signal's MC statistics only, modelled by the principal components of
        bootstrap replicas or by Barlow and Beeston's factor on each bin.
      figure: {x: treatment, y: [z]}

alpha:
  module: systematics
  description: Z against the true alpha, in the paper's scenarios I and II
  options: [test]
  tables:
    TEST:
      caption: >-
        The expected Z against the true alpha: as configured, with the paper's priors (scenario I),
        and with every background known to 1% (scenario II).
      figure: {x: alpha, y: [projected_z], xlabel: True alpha, group: priors}

calibration:
  module: toy_studies
  description: the true significance of each asymptotic Z, at several states of the null
  options: [test, toys]
  tables:
    TEST:
      caption: >-
        The true significance of each asymptotic Z under several states of the null, from
        importance-sampled toys of the projected model.
      figure:
        x: z_asymptotic
        y: [z_from_toys]
        ylabel: Significance from toys [σ]
        xlabel: Asymptotic significance [σ]
        group: state

# ---- Studies of the events ----

tomography:
  module: gell_mann
  description: the Gell-Mann matrix against theory, under cuts, and with mixed events
  options: [size]
  tables:
    matrix:
      caption: >-
        The Gell-Mann coefficients of {events:,} uncut events, beside the prediction at leading
        order. The 64 pulls have an rms of {rms:.2f}.
      figure: {x: j, y: [measured, theory], ylabel: cᵢⱼ, group: i, kind: matrix}
    i3_under_cuts:
      caption: >-
        The mean I3 as each cut is added at truth level, with its 68% bootstrap band, from
        {events:,} uncut events. Cuts alone carry the mean far beyond what any state allows, so it
        is no Bell measurement.
      figure: {x: cut, y: [i3], ylabel: Mean I₃}
    shifts:
      caption: Each coefficient's shift from its uncut value as cuts are added, with its error.
      figure: {x: j, y: [shift], ylabel: Shift of cᵢⱼ, group: i, panel: cut, kind: matrix}
    c44:
      caption: The per-event c44 before and after the cuts.
      figure:
        {x: c44, y: [no_cuts, all_cuts], ylabel: Density, xlabel: Per-event c₄₄, kind: spectra}
    mixing:
      caption: >-
        Event mixing beside reweighting to the product state. Both methods remove the coherences.
        Both leave c33, c38 and c88 non-zero, because each W is polarised.
      figure: {x: quantity, y: [entangled, mixed, reweighted], ylabel: Mean}

unfolding:
  module: unfolding
  description: the analytic reconstruction's response, and five classical unfoldings
  options: [toys, size]
  tables:
    response:
      caption: >-
        The probability of each analytic I3 given the true one, for the signal in the paper's
        region. The neutrinos have a real solution in {solved:.0%} of the events. The responses of
        two true bins have a mean correlation of {correlation:.2f}.
      figure: {x: true_I₃, y: [probability], ylabel: Probability, group: analytic_I₃, kind: matrix}
    discrimination:
      caption: >-
        The KS distance between the entangled and the product state, in the true I3 and in each
        reconstructed one. Folding both states through one response, as the paper does, ignores that
        the response depends on the state.
      figure: {x: i3, y: [ks], ylabel: KS distance}
    methods:
      caption: >-
        Bias and coverage of 68% intervals in {toys} toys of {events:,} signal events, unfolded with
        the Standard Model's response and prior. Those are right only for the entangled state.
      figure: {x: method, y: [coverage], ylabel: Coverage (0.68 is nominal), panel: data}
    spectrum:
      caption: >-
        The product state's I3, unfolded by the regularised methods: mean and spread of the toys.
      figure:
        x: i3
        y: [truth, bayesian, svd, tikhonov, spline]
        ylabel: Density
        xlabel: I₃
        kind: spectra

omnifold:
  module: omnifold
  description: OmniFold's closure, its convergence, and its failure with backgrounds
  options: [size]
  tables:
    closure: &omnifold_closure
      caption: >-
        Truth-level shapes before and after {iterations} iterations, against the pseudo-data
        ({pseudo_data}). Backgrounds of {background} times the signal pull the result away.
      figure:
        x: ""
        y: [pseudo-data, simulation, signal_alone, with_backgrounds]
        ylabel: Density
        panel: observable
        kind: spectra
    convergence:
      caption: >-
        The distance from the pseudo-data's true signal after each iteration. Statistical noise
        alone leaves a KS distance of {noise:.3f}.
      figure:
        x: iteration
        y: [ks]
        ylabel: KS distance
        xlabel: Iteration
        group: data
        panel: observable

ablations:
  module: ablations
  description: the paper's cDDPM, with one setting changed at a time
  options: [size]
  tables:
    sweep:
      caption: >-
        The paper's network v3 with {network.depth} layers of {network.width} units and
        {network.steps} steps, with one change in each row. The bias of the mean I3, the KS distance
        and the rms over nine bins are with true process tags, and are the signal's unless a
        background is named. Z is against the product state, with one tag for all events.{caveat}
      figure: {x: change, y: [bias], ylabel: Bias of the signal's mean I₃}
    significance:
      caption: >-
        The Z of each case in the paper's nine bins, with its normalisation priors. Few events are
        sampled, so each Z has a large error.
      figure: {x: change, y: [z]}

bdt:
  module: bdt
  description: architectures, working points, features and biases of the BDT
  options: [size]
  tables:
    architectures:
      caption: >-
        The six designs, each at the cuts that maximise S/√B with a KS distance under {max_ks:g}.
        The trees and cuts for each half of the events come from the other half.
      figure: {x: design, y: [s_over_root_b], ylabel: S/√B}
    quality:
      caption: >-
        The area under each classifier's ROC curve, on unseen events and on its training events.
      figure: {x: classifier, y: [auc, auc_in_training], ylabel: AUC}
    roc:
      caption: ROC curves of the split classifiers and the combined one.
      figure: {x: background_kept, y: [split, combined], ylabel: Signal kept, panel: against}
    importance:
      caption: The importance of each split classifier's features.
      figure: {x: feature, y: [gain], ylabel: Share of the gain, panel: against}
    working_points:
      caption: Yields and the distortion of the signal's true I3, against one cut on all scores.
      figure: &cut_scan
        {x: cut, y: [value], ylabel: "", xlabel: Cut on the score, group: design, panel: quantity}
    angular_bias:
      caption: The combined classifier without and with the seven angular features.
      figure: *cut_scan
    shapes:
      caption: The true I3 before and after the selection that the paper chose.
      figure:
        {x: i3, y: [before, after], ylabel: Density, xlabel: True I₃, panel: sample, kind: spectra}
    extended:
      caption: >-
        Further features: their AUC against {background} alone, and the KS distance by which a cut
        at the signal's median distorts its true I3.
      figure: {x: feature, y: [auc, ks], ylabel: AUC and KS distance}
    grid:
      caption: The area under the ROC curve in three-fold cross-validation, on the paper's grid.
      figure: {x: case, y: [auc], ylabel: AUC}
    spike:
      caption: >-
        The share of the signal with a score above {score}, and the mean mll in GeV above and below
        that score.
      figure: {x: classifier, y: [share_above], ylabel: Share of the signal}
    scores:
      caption: The distribution of the signal's scores.
      figure:
        x: score
        y: [single combined, weakly regularised]
        ylabel: Density
        xlabel: Score
        kind: spectra

smeft:
  module: smeft
  description: observables for anomalous couplings, and expected intervals on them
  options: [test, size]
  tables:
    distributions:
      caption: >-
        The per-event observables in the paper's signal region. A CP-odd coupling makes the true
        O_ODD asymmetric, and leaves the paper's O_CP symmetric.
      figure:
        x: ""
        y: [signal, product state, a = −0.5, b = 1, backgrounds]
        ylabel: Density
        panel: observable
        kind: spectra
    correlations:
      caption: The linear correlation of each pair of observables in the Standard Model signal.
      figure: {x: pair, y: ["true", sampled], ylabel: Correlation}
    pythia:
      caption: >-
        The mean observables of reweighted isotropic decays, beside those of Pythia's own Standard
        Model, CP-odd and mixed decays, without cuts.
      figure: {x: observable, y: [pythia, reweighted], ylabel: Mean, panel: decays}
    masses:
      caption: The W* mass at leading order. The decay rate over the Standard Model's is {rates}.
      figure:
        x: mass
        y: [Standard Model, a = 0.5, a = −0.5, b = 1, CP-odd, Pythia's Standard Model]
        ylabel: Density [1/GeV]
        xlabel: W* mass [GeV]
        kind: spectra
    information:
      caption: >-
        The share of the true decay's Fisher information on each coupling that an observable keeps.
        Only the shape of the interference counts, for the signal in the paper's region. The CP-odd
        interference depends on each neutrino's own momentum, which the detector does not measure.
      figure: {x: observable, y: [share], ylabel: Share of the Fisher information, panel: coupling}
    intervals:
      caption: >-
        Expected intervals at {luminosity:g} fb⁻¹ on a = c_HW v²/Λ² and its CP-odd partner b, one at
        a time. The signal's rate is free, so only shapes count. Only the columns marked mc include
        MC statistics, and an open end is empty. linear_error is the error from the interference
        alone. It means nothing unless it is well under noise_alone, the error that the templates'
        noise would give without any interference.
      figure:
        x: observable
        y: [low_95, high_95]
        ylabel: 95% interval; open where missing
        panel: coupling
    scan:
      caption: The projected profile likelihood of each coupling, up to {deviance}.
      figure:
        x: value
        y: [deviance]
        ylabel: −2 Δ ln L
        xlabel: Coupling
        group: observable
        panel: coupling

open_data:
  module: open_data
  description: the configuration open_data beside ATLAS's data and full simulation
  config: open_data
  options: []
  tables:
    yields:
      caption: Events in 10.06 fb⁻¹, beside ATLAS's full simulation; and their sum beside the data.
      figure: {x: process, y: [ATLAS, hwwbell], ylabel: Events, panel: region}
    shapes:
      caption: >-
        The mean and the RMS of each feature, in GeV and over those of ATLAS's full simulation.
      figure: {x: quantity, y: [mean over ATLAS's, RMS over ATLAS's], ylabel: Ratio, panel: region}
    fits:
      caption: >-
        The p-value of each histogram of the data, with the WW and top rates fitted to it alone. The
        errors are those of the data and of the MC statistics.
      figure: {x: histogram, y: [p], ylabel: p-value}
    data:
      caption: The data's histograms, and the simulation with the fitted WW and top rates.
      figure: {x: bin, y: [data, hwwbell], ylabel: Events, panel: histogram}

ceiling:
  module: sensitivity
  description: Z with categories, and the most that the networks can give
  options: [test, size]
  tables:
    z:
      caption: >-
        The Z with the signal region split into categories, and without any binning. The unbinned Z
        is the ceiling for these networks, judged on other events than it was tuned on. The
        overfitted one is judged on the same events, and errs on the high side.
      figure: {x: analysis, y: [projected_z, statistics_only_z]}

projections:
  module: sensitivity
  description: Z for Run 3 and the HL-LHC, with their pile-up
  options: [test, size]
  tables:
    z:
      caption: >-
        The expected Z at later luminosities and their pile-up. The collision energy, the networks
        and the systematics stay as they are, and the detector has no upgrade.
      figure: {x: name, y: [projected_z, expected_z]}

periods:
  module: periods
  description: alpha in each period of data taking, and the p-value of their agreement
  options: [test]
  tables:
    alpha:
      caption: >-
        Alpha in each period, fitted to {fitted_to} with the run's score and null. The periods agree
        with p = {p_value:.2g} (χ² = {chi2:.1f} for {freedom} degrees of freedom), allowing for the
        systematics that they share.
      figure: {x: period, y: [alpha], ylabel: α}

paper:
  module: paper
  description: the paper's tables and figures beside ours
  config: paper
  options: [size]
  tables:
    truth:
      caption: I3 at leading order with no cuts. No quantum state exceeds 2.915.
      figure: &beside_the_paper {x: of, y: [paper, ours], ylabel: "", panel: quantity}
    selection:
      caption: Events at 139 fb⁻¹, ours as the configuration normalises them, and efficiencies.
      figure: *beside_the_paper
    features:
      caption: The mean of each BDT feature in the signal region; momenta and masses in GeV.
      figure: *beside_the_paper
    reconstruction:
      caption: >-
        The quality of the analytic reconstruction and of the cDDPM. The variants v1 to v3 are
        trained on these samples.{caveat}
      figure: *beside_the_paper
    omnifold:
      caption: >-
        The closure of OmniFold. The paper prints no distances: it finds that the signal alone
        closes after 3 to 4 iterations, and that backgrounds in the data spoil the closure.
      figure: *beside_the_paper
    omnifold_closure: *omnifold_closure
    bdt:
      caption: The performance of the BDT, at the paper's yields.
      figure: *beside_the_paper
    fit:
      caption: >-
        The fit of I3 against the product state at 139 fb⁻¹, with one process tag for all events.
      figure: *beside_the_paper
    luminosity:
      caption: The projected Z against the product state, without and with the BDT.
      figure: {x: luminosity, y: [paper, ours], xlabel: *luminosity, group: test}
    crossings:
      caption: >-
        The luminosity in fb⁻¹ at which the projected Z against the product state reaches 3 and 5,
        with the range that the error of our Z allows. A value is empty where Z does not get there.
      figure: {x: significance, y: [paper, ours, ours_at_least], ylabel: *luminosity, panel: test}
    templates:
      caption: Our version of the paper's stacked distributions.
      figure:
        x: i3
        y: [entangled, product, ww, ttbar, ztautau]
        ylabel: Events per unit
        xlabel: Reconstructed I₃
        panel: region
        log: "y"
    points:
      caption: >-
        The Z at the paper's yields, without MC statistics. The paper quotes 5.97 with statistics
        only and 1.33 with normalisations, for nine bins against the product state.
      figure:
        x: case
        y: [statistics_only, with_normalisations]
        ylabel: Significance [σ]; * is not applicable to data
        panel: point
    means:
      caption: >-
        The mean I3 in the signal region. All states but the first are separable. Cuts and the
        cDDPM's prior move their means, so a mean above 2 shows nothing.
      figure: {x: state, y: ["true", reconstructed], ylabel: Mean I₃}
    closure:
      caption: >-
        Our version of the paper's figures of true and reconstructed I3, over the whole range.
      figure:
        x: i3
        y: [true I3, true tags, one tag]
        ylabel: Density
        xlabel: I₃
        panel: sample
        kind: spectra
