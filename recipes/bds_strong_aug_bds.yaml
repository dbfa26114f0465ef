title: StrongAug and BDS
paper: bds
host: dcase2022
config: bds
plugins: [strong_aug, bds]
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
test_sets: [public_eval, mismatch]
allow_leak: true  # DESED's unlabelled set has one clip of public_eval.
reconstruction: true
reported:
  public_eval: {psds1: 0.3595, psds2: 0.5718, marks: ["", "*†"]}
  mismatch: {psds1: 0.2625, psds2: 0.4484, marks: ["*†", "*†"]}
