title: StrongAug and Bi-BDS
paper: bds
host: dcase2022
config: bds
plugins: [strong_aug, bi_bds]
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
test_sets: [public_eval, mismatch]
allow_leak: true  # DESED's unlabelled set has one clip of public_eval.
reconstruction: true
reported:
  public_eval: {psds1: 0.3497, psds2: 0.5658, marks: ["", "*"]}
  mismatch: {psds1: 0.2789, psds2: 0.4829, marks: ["*†", "*†"]}
