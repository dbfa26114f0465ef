title: The 2022 baseline
paper: bds
host: dcase2022
config: bds
plugins: []
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
test_sets: [public_eval, mismatch]
allow_leak: true  # DESED's unlabelled set has one clip of public_eval.
reconstruction: false
reported:
  public_eval: {psds1: 0.3548, psds2: 0.5464}
  mismatch: {psds1: 0.2180, psds2: 0.3925}
