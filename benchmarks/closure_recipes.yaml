# Further events for benchmarks/closure.py, which no bundled model has seen in either fold.
# They are thinned outside the paper's signal region, where closure is measured. The signal is
# thinned gently, because the shower's recoil carries some soft and forward leptons into it.
datasets:
  hww:
    seed: 21
    shards: 24
    shard_size: 30000
    cross_section: 0.2449
    decays: sm
    pythia: [HiggsSM:gg2H = on, 25:m0 = 125, 25:onMode = off, 25:onIfMatch = 24 -24, 24:mMin = 5]
    hard_thinning:
      - {when: {subleading_pt: [0, 10]}, one_in: 2}
      - {when: {max_abs_eta: [2.7, .inf]}, one_in: 3}
      - {when: {mll: [59, .inf]}, one_in: 4}
  ww:
    seed: 22
    shards: 3
    shard_size: 200000
    cross_section: 2.800
    pythia: [WeakDoubleBoson:ffbar2WW = on]
    hard_thinning:
      - {when: {subleading_pt: [0, 11]}, one_in: 3}
      - {when: {subleading_pt: [0, 7]}, one_in: 3}
      - {when: {max_abs_eta: [2.7, .inf]}, one_in: 6}
      - {when: {max_abs_eta: [3.2, .inf]}, one_in: 4}
      - {when: {mll: [58, .inf]}, one_in: 6}
      - {when: {mll: [75, .inf]}, one_in: 10}
      - {when: {mt: [160, .inf]}, one_in: 6}
