# The words that the figures, the tables and the exports use for the keys of the results.
nulls:
  separable: any separable state
  dephased: the same populations without coherence
  longitudinal: two longitudinal Ws
  product: an uncorrelated state

data: {observed: Data, asimov: Asimov data, injected: Pseudo-data}
data_in_a_sentence: {observed: data, asimov: Asimov data, injected: pseudo-data}

study_columns:
  auc: AUC
  auc_in_training: AUC in training
  ks: KS distance
  s_over_b: S/B
  s_over_root_b: S/√B
  projected_z: Projected
  expected_z: With MC statistics

# The descriptions of a HEPData submission's tables. Names in braces are filled in.
hepdata:
  significances: >-
    The significance Z with which each test rejects its null. The expected Z has the errors from the
    limited number of simulated events; the projected Z and the luminosities do not.
  rates: Each free rate after the fit to data, relative to its prediction.
  impacts: The change of alpha with each parameter, {fitted}.
  groups: The error of alpha by source, {fitted}.
  scan: The profile likelihood of alpha, {fitted}.
  correlations: The correlations of the {shown} most correlated of {all} parameters, {fitted}.
  expected: The Standard Model's events in every region.
  result: "{test}: events in the bins of the result's figure, which are merged by their sensitivity."
  yields: "{test}: events in each region, {stage}."
  distribution: >-
    {region}: events per bin, {stage}. The outer bins hold the events beyond the edges. Errors have
    the MC statistics and every systematic.
  control_fit: Events after the fit of the control regions alone.
